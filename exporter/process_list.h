/* Writes /debug/processes. Any thread. */
#pragma once

#include "aggregate/outcomes.h"

GBytes *process_list_write(struct outcomes *outcomes, const struct label_schema *schema);
