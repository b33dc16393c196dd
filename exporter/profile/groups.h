/* The two JSON views of which groups of processes ran: /sd for scrapers, and /debug/timeline. */
#pragma once

#include "exporter/profile/history.h"

history_answer_fn discovery_answer, timeline_answer;
