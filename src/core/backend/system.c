/* The operating system, and the runtimes of Python and C++, which lie under everything. */
#include "core/backend/backend.h"

static const AilmentPhrase AILMENTS[] = {
    {AILMENT_DISK_FULL, "No space left on device"},
    {AILMENT_DISK_FULL, "Disk quota exceeded"},
    {AILMENT_DISK_FULL, "[Errno 28]"},
    {AILMENT_DISK_FULL, "[Errno 122]"},
    {AILMENT_DISK_FULL, "Not enough disk space"},
    {AILMENT_DISK_FULL, "database or disk is full"},
    {AILMENT_DISK_REFUSES, "Read-only file system"},
    {AILMENT_DISK_REFUSES, "File too large"},
    {AILMENT_STORAGE, "Input/output error"},
    {AILMENT_STORAGE, "Remote I/O error"},
    {AILMENT_STORAGE, "Stale file handle"},
    /* How Lustre, and a FUSE mount, say that they have lost their server. */
    {AILMENT_STORAGE, "Cannot send after transport endpoint shutdown"},
    {AILMENT_STORAGE, "Transport endpoint is not connected: '"},
    {AILMENT_HOST_MEMORY, "MemoryError"},
    {AILMENT_HOST_MEMORY, "Cannot allocate memory"},
    {AILMENT_HOST_MEMORY, "std::bad_alloc"},
    {AILMENT_PORT, "ddress already in use"},
    {AILMENT_NETWORK, "Network is unreachable"},
    {AILMENT_NETWORK, "Network is down"},
    {AILMENT_NETWORK, "No route to host"},
    {AILMENT_NETWORK, "Connection timed out"},
    {AILMENT_NETWORK, "Connection reset by peer"},
    {AILMENT_NETWORK, "Connection refused"},
    {AILMENT_NETWORK, "Temporary failure in name resolution"},
    {AILMENT_NETWORK, "Name or service not known"},
    {AILMENT_NETWORK, "ConnectionError"},
    {AILMENT_NETWORK, "ConnectionResetError"},
    {AILMENT_NETWORK, "ConnectionRefusedError"},
    {AILMENT_NETWORK, "ConnectionAbortedError"},
    {AILMENT_NETWORK, "ConnectTimeout"},
    {AILMENT_NETWORK, "ReadTimeout"},
    {AILMENT_NETWORK, "RemoteDisconnected"},
    {AILMENT_NETWORK, "socket.timeout"},
    {AILMENT_CHILD_KILLED, "died with <Signals.SIGKILL"},
    {AILMENT_CHILD_LOST, "BrokenProcessPool"},
    {AILMENT_INTERRUPT, "KeyboardInterrupt"},
};

const Backend BACKEND_SYSTEM = {.ailments = ROWS(AILMENTS)};
