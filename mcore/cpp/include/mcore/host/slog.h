// The toolkit's logger. Errors and warnings are kept, to explain a refusal.
#pragma once

#define DLOG_DEBUG 0
#define DLOG_INFO 1
#define DLOG_WARN 2
#define DLOG_ERROR 3
#define DLOG_NULL 4
#define DLOG_EVENT 0x10

// Repositories test for this guard before they define the module's number themselves.
#define LOG_TYPES_H_
#ifndef OP
enum { OP = 63 };
#endif

extern "C" {
int32_t CheckLogLevel(int32_t module, int32_t level);
int32_t AlogCheckDebugLevel(uint32_t module, int32_t level);
void DlogRecord(int32_t module, int32_t level, const char* format, ...);
int32_t AlogRecord(uint32_t module, uint32_t type, int32_t level, const char* format, ...);
}
#define DLOG_TYPE_DEBUG 0
#define DLOG_TYPE_RUN 1

namespace mcore {
void log(int level, const char* file, int line, const char* format = "", ...);
}

// The arguments of a message that is too unimportant to keep are never evaluated.
#define MCORE_LOG(level, ...)                                                   \
    do {                                                                        \
        if ((level) >= DLOG_WARN)                                               \
            ::mcore::log(level, __FILE__, __LINE__ __VA_OPT__(, ) __VA_ARGS__); \
    } while (false)
#define dlog_debug(module, ...) MCORE_LOG(DLOG_DEBUG, __VA_ARGS__)
#define dlog_info(module, ...) MCORE_LOG(DLOG_INFO, __VA_ARGS__)
#define dlog_warn(module, ...) MCORE_LOG(DLOG_WARN, __VA_ARGS__)
#define dlog_error(module, ...) MCORE_LOG(DLOG_ERROR, __VA_ARGS__)

// Reports to the error manager repeat what is logged.
#define REPORT_INNER_ERR_MSG(...) (void)0
#define REPORT_PREDEFINED_ERR_MSG(...) (void)0
#define REPORT_INNER_ERROR(...) (void)0
#define REPORT_CALL_ERROR(...) (void)0
#define REPORT_INPUT_ERROR(...) (void)0
