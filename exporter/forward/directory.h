/* Profiles as files whose names sort by time. The oldest go when the size cap needs it; files that
 * are named otherwise are neither counted nor touched. */
#pragma once

#include "exporter/forward/folder.h"
#include "exporter/forward/parcel.h"

struct directory;

/* `folder` must outlive it. */
struct directory *directory_open(const struct folder *folder, size_t max_bytes, GError **error);
void directory_free(struct directory *directory);

bool directory_store(struct directory *directory, const struct parcel *parcel, GBytes *profile,
                     GError **error);
