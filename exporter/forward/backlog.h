/* How far the exporter's history has been divided into parcels, and which of those are not stored
 * yet. It is kept in a file too, so that a restart neither skips nor repeats one. */
#pragma once

#include "exporter/forward/folder.h"
#include "exporter/forward/parcel.h"

struct backlog {
    int64_t planned_until_ns; /* 0 at first */
    GQueue parcels;           /* owned; oldest first */
    const struct folder *folder;
    int fd;
};

/* `folder` must outlive it. */
struct backlog *backlog_open(const struct folder *folder, GError **error);
void backlog_free(struct backlog *backlog);

/* Takes the parcels out of `parcels`, unless it fails. */
bool backlog_extend(struct backlog *backlog, GQueue *parcels, int64_t until_ns, GError **error);

/* Notes in the file that it is done. Any thread may, while nothing else changes the backlog. */
void backlog_mark(const struct backlog *backlog, const struct parcel *parcel);

/* Frees the parcel. Unless that was marked, a restart may find it again. */
void backlog_remove(struct backlog *backlog, GList *link);
