/* Why a native stack is not complete. This one table drives the code, the metric's labels, the
 * root frames of failed stacks and a test of the manual. */
#pragma once

#define UNWIND_FAILURES(X)                                                                         \
    X(PC_NOT_COVERED, pc_not_covered)                                                              \
    X(NO_UNWIND_INFO, no_unwind_info)                                                              \
    X(MISSED_FILTER, missed_filter)                                                                \
    X(MAPPING_NOT_FOUND, mapping_not_found)                                                        \
    X(CHUNK_NOT_FOUND, chunk_not_found)                                                            \
    X(NULL_UNWIND_TABLE, null_unwind_table)                                                        \
    X(TABLE_NOT_FOUND, table_not_found)                                                            \
    X(RBP_FAILED, rbp_failed)                                                                      \
    X(RA_FAILED, ra_failed)                                                                        \
    X(UNSUPPORTED_FP_ACTION, unsupported_fp_action)                                                \
    X(UNSUPPORTED_CFA, unsupported_cfa)                                                            \
    X(PREVIOUS_RSP_ZERO, previous_rsp_zero)                                                        \
    X(PREVIOUS_RIP_ZERO, previous_rip_zero)                                                        \
    X(PREVIOUS_RBP_ZERO, previous_rbp_zero)                                                        \
    X(INTERNAL_ERROR, internal_error)                                                              \
    X(NO_PROGRESS, no_progress)                                                                    \
    X(STACK_NOT_COPIED, stack_not_copied)                                                          \
    X(FILE_UNREADABLE, file_unreadable)                                                            \
    X(MAPPING_CHANGED, mapping_changed)                                                            \
    X(QUEUE_FULL, queue_full)                                                                      \
    X(UNSUPPORTED_ABI, unsupported_abi)

enum __attribute__((packed)) unwind_failure {
    FAILURE_NONE,
#define X(constant, name) FAILURE_##constant,
    UNWIND_FAILURES(X)
#undef X
        FAILURE_COUNT
};

static inline const char *unwind_failure_name(enum unwind_failure failure)
{
    static const char *const names[FAILURE_COUNT] = {
#define X(constant, name) [FAILURE_##constant] = #name,
        UNWIND_FAILURES(X)
#undef X
    };
    return names[failure];
}
