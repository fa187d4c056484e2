// Opening and closing windows and their epochs.
#include "window.h"

Window open_window(Flavour flavour, int size, MPI_Info hints) {
    Window window = {.flavour = flavour, .starts = calloc(ranks, sizeof(MPI_Aint))};
    if (flavour == ALLOCATED) MPI_Win_allocate(size, 1, hints, WORLD, &window.bytes, &window.handle);
    else window.bytes = malloc(size);
    if (flavour == CREATED) MPI_Win_create(window.bytes, size, 1, hints, WORLD, &window.handle);
    if (flavour == DYNAMIC) {
        MPI_Aint start;
        MPI_Win_create_dynamic(hints, WORLD, &window.handle);
        MPI_Win_attach(window.handle, window.bytes, size);
        MPI_Get_address(window.bytes, &start);
        MPI_Allgather(&start, 1, MPI_AINT, window.starts, 1, MPI_AINT, WORLD);
    }
    // The tests load and store with no more than a barrier between them and remote accesses.
    int *model, found;
    MPI_Win_get_attr(window.handle, MPI_WIN_MODEL, &model, &found);
    CHECK(found && *model == MPI_WIN_UNIFIED);
    return window;
}

void close_window(Window *window) {
    MPI_Barrier(WORLD);
    if (window->flavour == DYNAMIC) MPI_Win_detach(window->handle, window->bytes);
    MPI_Win_free(&window->handle);
    if (window->flavour != ALLOCATED) free(window->bytes);
    free(window->starts);
}

static void with_group_of(int member, int (*call)(MPI_Group, int, MPI_Win), MPI_Win handle) {
    MPI_Group everyone, group;
    MPI_Comm_group(WORLD, &everyone);
    MPI_Group_incl(everyone, 1, &member, &group);
    call(group, 0, handle);
    MPI_Group_free(&group);
    MPI_Group_free(&everyone);
}

void open_epoch(const Window *window, Epoch epoch) {
    if (epoch == FENCE) {
        MPI_Win_fence(MPI_MODE_NOPRECEDE, window->handle);
    } else if (epoch == POST_START) {
        with_group_of(previous, MPI_Win_post, window->handle);
        with_group_of(next, MPI_Win_start, window->handle);
    } else {
        MPI_Barrier(WORLD);
        if (epoch == LOCK) MPI_Win_lock(MPI_LOCK_EXCLUSIVE, next, 0, window->handle);
        else MPI_Win_lock_all(0, window->handle);
    }
}

void close_epoch(const Window *window, Epoch epoch) {
    if (epoch == FENCE) {
        MPI_Win_fence(MPI_MODE_NOSUCCEED, window->handle);
    } else if (epoch == POST_START) {
        MPI_Win_complete(window->handle);
        MPI_Win_wait(window->handle);
    } else {
        if (epoch == LOCK) MPI_Win_unlock(next, window->handle);
        else MPI_Win_unlock_all(window->handle);
        MPI_Barrier(WORLD);
    }
}
