// opbase's logging and checking macros. Their first argument is a context or a name.
#pragma once
#include <sys/syscall.h>
#include <unistd.h>

#include "mcore/host/slog.h"

constexpr int32_t OP_MODULE_ID = 63;

namespace Ops::Base {

inline uint64_t GetTid() { return syscall(SYS_gettid); }
inline const char* GetSafeStr(const char* text) { return text ? text : "nil"; }
inline const char* GetSafeStr(const std::string& text) { return text.c_str(); }
inline const char* GetOpInfo(const char* name) { return GetSafeStr(name); }
inline const std::string& GetOpInfo(const std::string& name) { return name; }
inline std::string GetOpInfo(const gert::ExtendedKernelContext* context) {
    return context ? context->GetNodeName() : "nil";
}

inline std::string ToString(ge::DataType type) {
    return ge::TypeUtils::DataTypeToSerialString(type);
}
inline std::string ToString(ge::Format format) { return ge::GetFormatName(format); }
std::string ToString(const gert::Shape& shape);
std::string ToString(const std::vector<const gert::Shape*>& shapes);

}  // namespace Ops::Base

namespace mcore {
struct Word {
    std::string text;
    Word(const char* from) : text(Ops::Base::GetSafeStr(from)) {}
    Word(const std::string& from) : text(from) {}
    template <class Number, class = std::enable_if_t<std::is_arithmetic_v<Number>>>
    Word(Number from) : text(std::to_string(from)) {}
};
// Logs `sentence` as an error, with a word in place of each "{}".
void log_invalid(const char* file, int line, const char* sentence, std::initializer_list<Word>);
}  // namespace mcore

#define likely(condition) __builtin_expect(bool(condition), true)
#define unlikely(condition) __builtin_expect(bool(condition), false)

#define OpLogSub(module, level, who, ...) MCORE_LOG(level, __VA_ARGS__)
#define OpLogErrSub(module, level, who, ...) MCORE_LOG(level, __VA_ARGS__)
#define OP_LOGD(who, ...) MCORE_LOG(DLOG_DEBUG, __VA_ARGS__)
#define D_OP_LOGD(who, ...) MCORE_LOG(DLOG_DEBUG, __VA_ARGS__)
#define OP_LOGI(who, ...) MCORE_LOG(DLOG_INFO, __VA_ARGS__)
#define D_OP_LOGI(who, ...) MCORE_LOG(DLOG_INFO, __VA_ARGS__)
#define OP_LOGW(who, ...) MCORE_LOG(DLOG_WARN, __VA_ARGS__)
#define D_OP_LOGW(who, ...) MCORE_LOG(DLOG_WARN, __VA_ARGS__)
#define OP_LOGE(who, ...) MCORE_LOG(DLOG_ERROR, __VA_ARGS__)
#define D_OP_LOGE(who, ...) MCORE_LOG(DLOG_ERROR, __VA_ARGS__)
#define OP_LOGE_WITHOUT_REPORT(who, ...) MCORE_LOG(DLOG_ERROR, __VA_ARGS__)
#define OP_LOGE_LIBOPAPI_REPORT(who, ...) MCORE_LOG(DLOG_ERROR, __VA_ARGS__)

#define OP_CHECK_IF(condition, log, leave) \
    do {                                   \
        if (condition) {                   \
            log;                           \
            leave;                         \
        }                                  \
    } while (false)
#define OP_CHECK_NULL_WITH_CONTEXT(context, pointer)                                  \
    OP_CHECK_IF((pointer) == nullptr, MCORE_LOG(DLOG_ERROR, "%s is null", #pointer), \
                return ge::GRAPH_FAILED)

#define MCORE_INVALID(sentence, ...) \
    ::mcore::log_invalid(__FILE__, __LINE__, sentence, {__VA_ARGS__})
#define MCORE_EXPECTED(what, ...) MCORE_INVALID("{} has the " what " {}; expected {}", __VA_ARGS__)
#define MCORE_BECAUSE(what, ...) MCORE_INVALID("{} has the " what " {}: {}", __VA_ARGS__)
#define MCORE_SEVERAL(what, ...) MCORE_INVALID("{} have the " what "s {}: {}", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_SHAPE(who, ...) MCORE_EXPECTED("shape", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_SHAPEDIM(who, ...) MCORE_EXPECTED("rank", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_SHAPESIZE(who, ...) MCORE_EXPECTED("size", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_FORMAT(who, ...) MCORE_EXPECTED("format", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_DTYPE(who, ...) MCORE_EXPECTED("type", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_VALUE(who, ...) MCORE_EXPECTED("value", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_TENSORNUM(who, ...) MCORE_EXPECTED("count", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_LISTSIZE(who, ...) MCORE_EXPECTED("length", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_STRIDE(who, ...) MCORE_EXPECTED("stride", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_SHAPE_WITH_REASON(who, ...) MCORE_BECAUSE("shape", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_SHAPEDIM_WITH_REASON(who, ...) MCORE_BECAUSE("rank", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_SHAPESIZE_WITH_REASON(who, ...) MCORE_BECAUSE("size", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_FORMAT_WITH_REASON(who, ...) MCORE_BECAUSE("format", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_DTYPE_WITH_REASON(who, ...) MCORE_BECAUSE("type", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_VALUE_WITH_REASON(who, ...) MCORE_BECAUSE("value", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_LISTSIZE_WITH_REASON(who, ...) MCORE_BECAUSE("length", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_SHAPES_WITH_REASON(who, ...) MCORE_SEVERAL("shape", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_SHAPEDIMS_WITH_REASON(who, ...) MCORE_SEVERAL("rank", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_SHAPESIZES_WITH_REASON(who, ...) MCORE_SEVERAL("size", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_FORMATS_WITH_REASON(who, ...) MCORE_SEVERAL("format", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_DTYPES_WITH_REASON(who, ...) MCORE_SEVERAL("type", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_VALUES_WITH_REASON(who, ...) MCORE_SEVERAL("value", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_TENSORNUMS_WITH_REASON(who, ...) MCORE_SEVERAL("count", __VA_ARGS__)
#define OP_LOGE_WITH_INVALID_INPUT_SHAPE(who, ...) MCORE_EXPECTED("shape", __VA_ARGS__)
#define OP_LOGE_WITH_INVALID_INPUT_SHAPESIZE(who, ...) MCORE_EXPECTED("size", __VA_ARGS__)
#define OP_LOGE_WITH_INVALID_INPUT_FORMAT(who, ...) MCORE_EXPECTED("format", __VA_ARGS__)
#define OP_LOGE_WITH_INVALID_INPUT_DTYPE(who, ...) MCORE_EXPECTED("type", __VA_ARGS__)
#define OP_LOGE_WITH_INVALID_ATTR(who, ...) MCORE_EXPECTED("value", __VA_ARGS__)
#define OP_LOGE_WITH_INVALID_ATTR_SIZE(who, ...) MCORE_EXPECTED("length", __VA_ARGS__)
#define OP_LOGE_WITH_INVALID_INPUT(who, ...) MCORE_INVALID("{} is missing", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_ARGUMENT_WITH_REASON(who, ...) MCORE_INVALID("{}: {}", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_CONFIG(who, ...) \
    MCORE_INVALID("in {}, {} is {}; expected {}", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_CONFIG_WITH_REASON(who, ...) \
    MCORE_INVALID("in {}, {} is {}: {}", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_CONFIGS_WITH_REASON OP_LOGE_FOR_INVALID_CONFIG_WITH_REASON
