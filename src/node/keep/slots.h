/* The memory that holds this node's pieces: a file with no name for each piece in each slot. */
#pragma once

#include "core/job/shelf.h"
#include "node/keep/errand.h"

typedef struct {
    int slot;
    int piece;
    int fd;
    bool is_lent; /* to a rank, to write */
} PieceFile;

typedef struct {
    Errand *errand;
    int slot;
} SlotUser;

/* Start from {0}. */
typedef struct {
    Shelf shelf;
    LIST_OF(PieceFile) files;
    LIST_OF(SlotUser) users;
} Slots;

/* A new descriptor of the piece's memory, which is made if need be, or a negative errno. */
int slots_open(Slots *slots, int slot, int piece);
int slots_lend(Slots *slots, int slot, int piece);

/* Gives up what was lent and is not whole, so that no rank of the past can write what a later one will. */
void slots_take_back(Slots *slots);

/* Clears the slot that does not have the committed state, for this edition, and returns it. */
int slots_clear_spare(Slots *slots, const Edition *edition);

/* The errand is cancelled if the slot is cleared before it leaves. */
void slots_enter(Slots *slots, int slot, Errand *errand);
void slots_leave(Slots *slots, const Errand *errand);

/* Adds a whole piece to the list, or returns false. */
bool slots_load(Slots *slots, int slot, int piece, CargoList *cargo);

int64_t slots_bytes_in_use(const Slots *slots);

/* These are for any thread. */
int64_t memory_file_bytes(int fd);
int memory_file_grow(int fd, int64_t size);

/* What this process can still take, on the host and in its cgroups, and leave the job some room. */
int64_t memory_to_spare(void);
