/* The numbers by which NVIDIA's driver reports a GPU's errors. */
#pragma once

/* Mildest first. */
typedef enum {
    XID_OTHER,       /* it tells nothing of who is at fault */
    XID_APPLICATION, /* a kernel did something wrong */
    XID_HARDWARE,    /* the GPU did, and some of its users are hit */
    XID_FATAL,       /* all of them are */
} XidKind;

typedef struct {
    int number;
    XidKind kind;
    const char *meaning; /* NULL if unknown */
} Xid;

Xid xid_describe(int number);
