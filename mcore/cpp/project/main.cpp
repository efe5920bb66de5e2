// The `main` of an operator's host code. It answers one request of host_process.py, and ends.
//
// The request is on the standard input, as 64-bit words and counted bytes. The answer is lines of
// JSON: what was logged, and then the result or how the process died.
#include <execinfo.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <unistd.h>

#include "mcore/host/slog.h"

namespace {

constexpr int MAX_LOGGED = 100, MAX_DEPTH = 64;
constexpr int FAULTING_FRAME = 2;  // In a handler's backtrace; it is not a return address.
constexpr rlim_t MAX_MEMORY = rlim_t(4) << 30;

int answers;
const char* platform = "";

// These are filled before `main`, in any order, so each is made at its first use.
template <class T>
T& table() {
    static T* only = new T;
    return *only;
}
struct Config { const char *type, *chip; ops::OpAICoreConfig (*make)(); };
using Definitions = std::vector<ops::OpDef* (*)()>;
using Structs = std::map<std::string, optiling::TilingDef* (*)()>;
using Registered = std::map<std::string, mcore::Functions>;

void answer(const std::string& line) { dprintf(answers, "%s\n", line.c_str()); }

// It allocates nothing, since the heap may be what is broken.
[[noreturn]] __attribute__((always_inline)) inline void die(int signal, const void* address,
                                                             const char* thrown) {
    void* calls[MAX_DEPTH];
    const int depth = backtrace(calls, MAX_DEPTH);
    static char text[4096];
    char* end = text + sprintf(text, R"({"signal":%d,"address":%lu,"thrown":%s,"calls":[)", signal,
                               uint64_t(address), thrown);
    for (int i = 0; i < depth; ++i)
        end += sprintf(end, "%s%lu", i ? "," : "", uint64_t(calls[i]) + (i == FAULTING_FRAME));
    end += sprintf(end, "]}\n");
    write(answers, text, end - text);
    _exit(0);
}

void on_signal(int signal, siginfo_t* info, void* context) {
#ifdef __x86_64__
    // After a call of an address with no code, the unwinder needs to be put back in the caller.
    greg_t* registers = static_cast<ucontext_t*>(context)->uc_mcontext.gregs;
    if (signal == SIGSEGV && registers[REG_RIP] == greg_t(info->si_addr)) {
        registers[REG_RIP] = *(greg_t*)registers[REG_RSP] - 1;
        registers[REG_RSP] += sizeof(greg_t);
    }
#endif
    die(signal, info->si_addr, "null");
}

// An exception that nothing catches unwinds nothing, so the stack still shows where it was thrown.
void on_terminate() {
    try {
        if (std::current_exception()) throw;
    } catch (const std::exception& error) {
        die(0, nullptr, mcore::json(std::string(error.what()).substr(0, 400)).c_str());
    } catch (...) {
    }
    die(0, nullptr, "\"of an unknown type\"");
}

void on_exit_call() { fflush(stdout), die(0, nullptr, "null"); }

// This comes before the project's own variables are initialised, which may crash or hang too.
__attribute__((constructor(101))) void guard(int, char** argv) {
    static char spare_stack[1 << 17];
    const stack_t spare{spare_stack, 0, sizeof spare_stack};
    answers = dup(STDOUT_FILENO), dup2(STDERR_FILENO, STDOUT_FILENO);
    setvbuf(stdout, nullptr, _IONBF, 0);
    mcore::Calls().record();  // The first backtrace loads a library.
    struct sigaction action{};
    action.sa_sigaction = on_signal, action.sa_flags = SA_SIGINFO | SA_ONSTACK;
    sigaltstack(&spare, nullptr);
    for (int signal : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGABRT, SIGPROF, SIGALRM})
        sigaction(signal, &action, nullptr);
    sigprocmask(SIG_SETMASK, &action.sa_mask, nullptr);
    std::set_terminate(on_terminate), atexit(on_exit_call);

    // The limit on processor time holds on a busy machine. The longer one is for code that sleeps.
    auto after = [](double seconds) {
        return itimerval{{}, {time_t(seconds), suseconds_t(fmod(seconds, 1) * 1e6)}};
    };
    const itimerval busy = after(atof(argv[1])), idle = after(atof(argv[2]));
    setitimer(ITIMER_PROF, &busy, nullptr), setitimer(ITIMER_REAL, &idle, nullptr);
    const rlimit memory{MAX_MEMORY, MAX_MEMORY};
    setrlimit(RLIMIT_AS, &memory);
    platform = argv[3];
}

// Reading the request

int64_t word() {
    int64_t value = 0;
    fread(&value, sizeof value, 1, stdin);
    return value;
}

// Zeros follow the bytes, so that text ends and a narrow value can be read as a wider one.
char* bytes() {
    const size_t size = word();
    char* data = new char[size + sizeof(int64_t)]();
    fread(data, 1, size, stdin);
    return data;
}

void read_shape(gert::Shape& shape) {
    for (int64_t rank = word(); rank--;) shape.AppendDim(word());
}

void read_tensor(gert::Tensor& tensor) {
    tensor.SetDataType(ge::DataType(word()));
    tensor.SetStorageFormat(ge::Format(word())), read_shape(tensor.MutableStorageShape());
    tensor.SetOriginFormat(ge::Format(word())), read_shape(tensor.MutableOriginShape());
    const gert::Shape& shape = tensor.GetOriginShape();
    tensor.mcore_stride.SetDimNum(shape.GetDimNum());
    for (int64_t axis = shape.GetDimNum(), stride = 1; axis--; stride *= shape[axis])
        tensor.mcore_stride.SetStride(axis, stride);
    if ((tensor.mcore_is_view = word())) {
        tensor.mcore_stride.SetDimNum(0), read_shape(tensor.mcore_stride);
        tensor.mcore_offset = word();
    }
    const bool on_host = word();
    tensor.mcore_placement = on_host ? gert::kOnHost : gert::kOnDeviceHbm;
    tensor.mcore_data = on_host ? bytes() : (char*)word();
}

void read_tensors(mcore::Tensors& tensors) {
    for (int64_t ports = word(); ports--;) {
        const int64_t count = word();  // -1 for an absent tensor that keeps its place.
        tensors.ports.push_back({tensors.present.size(), size_t(std::max<int64_t>(count, 0))});
        if (count < 0) tensors.present.emplace_back().mcore_is_absent = true;
        for (int64_t i = 0; i < count; ++i) read_tensor(tensors.present.emplace_back());
    }
}

// `depth` counts the lists around the numbers.
gert::ContinuousVector read_list(int64_t depth) {
    const size_t size = word();
    if (depth == 1) return {size, bytes()};
    auto* items = new gert::ContinuousVector[size];
    for (size_t i = 0; i < size; ++i) items[i] = read_list(depth - 1);
    return {size, items};
}

gert::ComputeNodeInfo* read_node() {
    auto* node = new gert::ComputeNodeInfo{bytes()};
    read_tensors(node->mcore_inputs), read_tensors(node->mcore_outputs);
    for (int64_t attributes = word(); attributes--;) {
        const int64_t depth = word();
        const void* value = depth ? (void*)new auto(read_list(depth)) : bytes();
        node->mcore_attributes.mcore_values.push_back(value);
    }
    return node;
}

// Writing the answer

using mcore::json;
using Object = std::map<std::string, std::string>;

std::string object(const Object& members) {
    std::string text;
    for (auto& [key, value] : members) text += (text.empty() ? "" : ",") + json(key) + ":" + value;
    return "{" + text + "}";
}

template <class Items, class Each>
std::string list(const Items& items, Each each) {
    std::string text;
    for (const auto& item : items) text += (text.empty() ? "" : ",") + each(item);
    return "[" + text + "]";
}

std::string number(uint64_t value) { return std::to_string(value); }

std::string described(const mcore::Described& part, Object more = {}) {
    more.insert(part.mcore_json.begin(), part.mcore_json.end());
    more["name"] = json(part.mcore_name);
    return object(more);
}

Object ports(const mcore::Ports& of) {
    auto port = [](const ops::OpParamDef& each) { return described(each); };
    return {{"inputs", list(of.mcore_inputs, port)}, {"outputs", list(of.mcore_outputs, port)}};
}

std::string calls(const mcore::Calls& made) {
    const std::vector<void*> addresses(made.addresses, made.addresses + made.depth);
    return list(addresses, [](void* address) { return number(uint64_t(address)); });
}

std::string layout(const optiling::TilingDef& data) {
    auto field = [&](const optiling::TilingDef::McoreField& each) {
        const std::string type = each.type ? json(each.type) : layout(data.mcore_nested(each));
        return object({{"name", json(each.name)}, {"type", type},
                       {"offset", number(each.offset)}, {"count", number(each.count)}});
    };
    return object({{"name", json(data.GetTilingClassName())}, {"size", number(data.GetDataSize())},
                   {"fields", list(data.mcore_fields, field)}});
}

std::string definition(ops::OpDef& op) {
    ops::OpAICoreDef& core = op.AICore();
    for (const Config& config : table<std::vector<Config>>())
        if (core.mcore_type == config.type) core.AddConfig(config.chip, config.make());
    const mcore::Functions& functions = mcore::functions_of(core.mcore_type.c_str());
    Object members = ports(op);
    members.insert({
        {"name", json(core.mcore_type)},
        {"attributes", list(op.mcore_attributes, [](auto& each) { return described(each); })},
        {"configs", list(core.mcore_configs, [](auto& c) { return described(c, ports(c)); })},
        {"launches_empty", json(core.mcore_launches_empty)},
        {"strict_formats", json(op.mcore_strict_formats)},
        {"tiles", json(bool(functions.tiling))},
        {"infers_shapes", json(bool(functions.infer_shape))},
        {"infers_types", json(bool(functions.infer_type))},
        {"value_inputs", list(functions.value_inputs, number)},
        {"computed_outputs", list(functions.computed_outputs, number)},
    });
    return object(members);
}

// The requests

Object describe() {
    Object structs;
    for (auto& [name, make] : table<Structs>()) structs[name] = layout(*make());
    return {{"operators",
             list(table<Definitions>(), [](auto make) { return definition(*make()); })},
            {"structs", object(structs)}};
}

template <class Context>
Context context_for(gert::ComputeNodeInfo* node) {
    Context context{};
    context.mcore_node = node;
    return context;
}

Object infer_types(gert::ComputeNodeInfo* node, const mcore::Functions& functions) {
    auto context = context_for<gert::InferDataTypeContext>(node);
    const uint32_t status = functions.infer_type(&context);
    auto type = [](const gert::Tensor& output) { return json(output.GetDataType()); };
    return {{"status", number(status)}, {"types", list(node->mcore_outputs.present, type)}};
}

// Where a size depends on the data, the range's upper end says how much room the output needs.
Object infer_shapes(gert::ComputeNodeInfo* node, const mcore::Functions& functions) {
    auto sizes = [](const gert::Shape& shape) {
        const size_t rank = std::min(shape.GetDimNum(), gert::Shape::kMaxDimNum);
        return json(std::vector<int64_t>(&shape[0], &shape[0] + rank));
    };
    auto context = context_for<gert::InferShapeContext>(node);
    Object result{{"status", number(functions.infer_shape(&context))}};
    std::vector<gert::Tensor>& outputs = node->mcore_outputs.present;
    result["shapes"] = list(outputs, [&](auto& output) { return sizes(output.GetOriginShape()); });
    auto ranges = context_for<gert::InferShapeRangeContext>(node);
    if (result["shapes"].find('-') != std::string::npos && functions.infer_range &&
        functions.infer_range(&ranges) == ge::GRAPH_SUCCESS) {
        result["shapes"] = list(outputs, [&](auto& output) {
            return sizes(*ranges.GetOutputShapeRange(&output - outputs.data())->GetMax());
        });
    }
    return result;
}

Object tile(gert::ComputeNodeInfo* node, const mcore::Functions& functions) {
    auto context = context_for<gert::TilingContext>(node);
    auto& state = context.mcore;
    state.data = new gert::TilingData, state.deterministic = word();
    uint32_t status = ge::GRAPH_SUCCESS;
    if (functions.parse) {
        auto parsing = context_for<gert::TilingParseContext>(node);
        state.compile_info = parsing.mcore_compile_info = functions.make_compile_info();
        status = functions.parse(&parsing);
    }
    if (status == ge::GRAPH_SUCCESS) status = functions.tiling(&context);

    std::string hex(2 * std::min(state.data->GetDataSize(), state.data->GetCapacity()), 0);
    for (size_t i = 0; i < hex.size() / 2; ++i)
        sprintf(&hex[2 * i], "%02x", static_cast<uint8_t*>(state.data->GetData())[i]);
    const std::vector<size_t> workspaces(state.workspace_bytes,
                                         state.workspace_bytes + state.workspace_count);
    return {
        {"status", number(status)}, {"key", number(state.key)}, {"blocks", number(state.blocks)},
        {"workspaces", list(workspaces, number)}, {"data", json(hex)},
        {"dynamic_ub_bytes", number(state.local_memory_bytes)},
        {"calls", object({{"registration", calls(functions.tiling_at)},
                          {"key", calls(state.key_at)}, {"blocks", calls(state.blocks_at)},
                          {"workspace", calls(state.workspace_at)},
                          {"data", calls(state.data->mcore_sized_at)}})},
    };
}

void log_values(int level, const char* file, int line, const char* format, va_list values) {
    static int logged;
    if (level < DLOG_WARN || level > DLOG_ERROR || ++logged > MAX_LOGGED) return;
    char text[2048];
    vsnprintf(text, sizeof text, format, values);
    answer(object({{"log", json(text)}, {"file", json(file)}, {"line", number(line)}}));
}

}  // namespace

#define LOG_REST(level, file, line)                \
    va_list values;                                \
    va_start(values, format);                      \
    log_values(level, file, line, format, values); \
    va_end(values)

int32_t CheckLogLevel(int32_t, int32_t level) { return level == DLOG_WARN || level == DLOG_ERROR; }
int32_t AlogCheckDebugLevel(uint32_t, int32_t level) { return CheckLogLevel(0, level); }
void DlogRecord(int32_t, int32_t level, const char* format, ...) { LOG_REST(level, "", 0); }
int32_t AlogRecord(uint32_t, uint32_t, int32_t level, const char* format, ...) {
    LOG_REST(level, "", 0);
    return 0;
}

namespace mcore {

void log(int level, const char* file, int line, const char* format, ...) {
    LOG_REST(level, file, line);
}

const char* platform_entries() { return platform; }
void Calls::record() { depth = backtrace(addresses, std::size(addresses)); }

Functions& functions_of(const char* type) { return table<Registered>()[type]; }
bool add_definition(ops::OpDef* (*make)()) { return table<Definitions>().push_back(make), true; }
bool add_config(const char* type, const char* chip, ops::OpAICoreConfig (*make)()) {
    return table<std::vector<Config>>().push_back({type, chip, make}), true;
}
bool add_tiling_struct(const char* type_and_key, optiling::TilingDef* (*make)()) {
    return table<Structs>().emplace(type_and_key, make).second;
}

std::string json(bool value) { return value ? "true" : "false"; }
std::string json(int64_t value) { return std::to_string(value); }
std::string json(ge::DataType type) { return std::to_string(type); }
std::string json(ge::Format format) { return std::to_string(format); }
std::string json(const char* text) { return json(std::string(text ? text : "")); }
std::string json(double value) {
    if (!std::isfinite(value)) return value > 0 ? "Infinity" : value < 0 ? "-Infinity" : "NaN";
    char text[32];
    return sprintf(text, "%.17e", value), text;
}
std::string json(const ops::ScalarVar& value) {
    const long double number = value.mcore_value;
    if (value.scalar_type >= ops::ScalarType::FLOAT32) return json(double(number));
    return number < 0 ? std::to_string(int64_t(number)) : std::to_string(uint64_t(number));
}
std::string json(const std::string& text) {
    std::string quoted = "\"";
    for (const unsigned char letter : text) {
        char escaped[8] = {char(letter)};
        if (letter < ' ' || letter == '"' || letter == '\\') sprintf(escaped, "\\u%04x", letter);
        quoted += escaped;
    }
    return quoted + '"';
}
template std::string json(const std::vector<ge::DataType>&);
template std::string json(const std::vector<ge::Format>&);

}  // namespace mcore

int main() {
    const std::string request = bytes();
    if (request == "describe") {
        answer(object(describe()));
    } else {
        for (auto make : table<Definitions>()) make();  // They register functions too.
        gert::ComputeNodeInfo* node = read_node();
        const auto serve =
            request == "tile" ? tile : request == "types" ? infer_types : infer_shapes;
        answer(object(serve(node, mcore::functions_of(node->mcore_type))));
    }
    _exit(0);
}
