/* Tells way.h what the script is about to do to files, as Python's audit events show it. */
#pragma once

#include <Python.h>

/* The hook cannot be removed. After the way back it returns at once. */
int audit_install(void);
