// Glue finds aclnn functions by name in the toolkit's libraries. The linker sends its calls of dlopen
// and dlsym here, and those libraries are then the extension itself, which has the functions.
#include <dlfcn.h>
#include <fnmatch.h>
#include <string.h>

#include "mcore/bridge.h"

extern "C" void* __real_dlopen(const char* path, int flags);
extern "C" void* __real_dlsym(void* library, const char* name);

static void* this_library() {
    Dl_info self;
    dladdr((void*)this_library, &self);
    return __real_dlopen(self.dli_fname, RTLD_NOW | RTLD_NOLOAD);
}

extern "C" void* __wrap_dlopen(const char* path, int flags) {
    const char* file = path ? basename(path) : "";
    for (const char* pattern : {"libopapi*.so", "lib*_opapi.so", "libnnopbase.so"}) {
        if (!fnmatch(pattern, file, 0)) return this_library();
    }
    return __real_dlopen(path, flags);
}

extern "C" void* __wrap_dlsym(void* library, const char* name) {
    void* found = __real_dlsym(library, name);
    if (!found && !fnmatch("aclnn*GetWorkspaceSize", name, 0) && library == this_library()) {
        mcore::call("miss_function", uint64_t(name));
    }
    return found;
}
