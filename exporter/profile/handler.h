/* Answers /debug/pprof/profile: decides which time a reply covers, and waits for it if need be. */
#pragma once

#include "exporter/profile/history.h"

history_answer_fn profile_answer;
