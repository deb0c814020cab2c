/* What the driver has lately said of a rank's GPU. */
#pragma once

#include "core/verdict/scene.h"
#include "core/verdict/xid.h"

/* The gravest of its recent Xids. A GPU that is lost counts as XID_FATAL, and a new ECC error that no Xid
 * told of as XID_HARDWARE. */
XidKind driver_finding(const Scene *scene, const Rank *rank);

/* Appends "the driver reports ... on GPU 3 of n0". Returns false where there is nothing to tell. */
bool driver_append_report(Buffer *out, const Scene *scene, const Rank *rank);
