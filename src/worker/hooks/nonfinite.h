/* Reads the pieces of parameters that python/heeler/_hooks/nonfinite.py picks, and marks the page. */
#pragma once

#include "worker/hooks/callback.h"

int nonfinite_add_to_module(PyObject *module);
