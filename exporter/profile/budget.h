/* Fits a selection into what a store accepts. The heaviest stacks are written whole. The others are
 * cut back to a caller and summed, until each sum is heavy enough to be worth its bytes. */
#pragma once

#include "exporter/profile/encoder.h"

struct budget {
    size_t samples, bytes;
};

/* Pyroscope refuses more samples, and its rate limiter more bytes. */
#define SCRAPER_BUDGET ((struct budget){16000, 2000000})

/* Returns the count of the samples that were trimmed. Their total is exact for each service and
 * root frame, unless those alone exceed the budget. It takes the store's lock. */
uint64_t budget_write(struct selection *selection, struct encoder *encoder, struct budget budget);
