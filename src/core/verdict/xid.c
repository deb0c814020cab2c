#include "core/verdict/xid.h"

#include "base/alloc.h"

static const Xid XIDS[] = {
    {13, XID_APPLICATION, "an exception in a kernel"},
    {31, XID_APPLICATION, "an access to a bad address"},
    {43, XID_APPLICATION, "a fault of the application"},
    {45, XID_OTHER, "a clean-up after another error"},
    {46, XID_HARDWARE, "a timeout of the GPU"},
    {48, XID_HARDWARE, "a double-bit ECC error"},
    {62, XID_FATAL, "a halted microcontroller"},
    {63, XID_OTHER, "memory that is to be remapped"},
    {64, XID_HARDWARE, "memory that could not be remapped"},
    {74, XID_HARDWARE, "an NVLink error"},
    {79, XID_FATAL, "a fall off the bus"},
    {92, XID_OTHER, "many corrected ECC errors"},
    {94, XID_HARDWARE, "a contained memory error"},
    {95, XID_FATAL, "an uncontained memory error"},
    {109, XID_OTHER, "a timeout in a switch of context"},
    {119, XID_FATAL, "a timeout of its firmware"},
    {120, XID_FATAL, "an error in its firmware"},
    {140, XID_FATAL, "an ECC error with no recovery"},
    {143, XID_HARDWARE, "a failure to initialise"},
    {149, XID_HARDWARE, "an NVLink error"},
    {158, XID_FATAL, "a fatal timeout"},
};

Xid xid_describe(int number) {
    for (size_t i = 0; i < COUNT_OF(XIDS); i++)
        if (XIDS[i].number == number)
            return XIDS[i];
    return (Xid){.number = number};
}
