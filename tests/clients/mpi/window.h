// One face for the three flavours of window, and one for the four ways to synchronise.
#pragma once

#include "harness.h"

typedef enum { CREATED, ALLOCATED, DYNAMIC, FLAVOUR_COUNT } Flavour;
static const char *const FLAVOURS[] = {"created", "allocated", "dynamic"};

typedef enum { FENCE, POST_START, LOCK, LOCK_ALL, EPOCH_COUNT } Epoch;
static const char *const EPOCHS[] = {"fence", "post and start", "lock", "lock_all"};

typedef struct {
    MPI_Win handle;
    Flavour flavour;
    uint8_t *bytes;
    // The displacement of each rank's first byte.
    MPI_Aint *starts;
} Window;

Window open_window(Flavour flavour, int size, MPI_Info hints);
void close_window(Window *window);

// Between these a rank may access the window of `next`. Outside them it may load and store its own.
void open_epoch(const Window *window, Epoch epoch);
void close_epoch(const Window *window, Epoch epoch);
