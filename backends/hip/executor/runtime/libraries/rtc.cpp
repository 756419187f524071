// hipRTC. It hands its source to the executor's modules.py, in the Python that built this file.
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "calls.h"

namespace portkit::libraries::hiprtc {

constexpr Result kCompilationFailed = 6, kUnknownExpression = 10, kInternalError = 11;

using Texts = std::vector<std::string>;

struct Program {
    std::string name, source, log, module;
    Texts header_names, headers, expressions, symbols;
};

// One of the compiler's standard streams.
struct MemoryFile {
    int descriptor = memfd_create("hiprtc", MFD_CLOEXEC);

    ~MemoryFile() { close(descriptor); }
    std::string text() const {
        std::string all(std::max<off_t>(lseek(descriptor, 0, SEEK_END), 0), '\0');
        return pread(descriptor, all.data(), all.size(), 0) == ssize_t(all.size()) ? all : "";
    }
};

bool run_compiler(const MemoryFile (&streams)[3]) {
    const char* command[] = {PORTKIT_PYTHON, "-P", "-m", "portkit.backends.hip.executor.modules", nullptr};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    for (int i = 0; i < 3; i++) posix_spawn_file_actions_adddup2(&actions, streams[i].descriptor, i);
    pid_t child;
    int status = posix_spawn(&child, command[0], &actions, nullptr, const_cast<char**>(command), environ);
    posix_spawn_file_actions_destroy(&actions);
    if (status) fault(format("cannot start %s: %s", command[0], strerror(status)));
    while (waitpid(child, &status, 0) < 0 && errno == EINTR) {}
    return status == 0;
}

CALL(hiprtcCreateProgram, (Program** made, const char* source, const char* name, int count, const char** headers, const char** names)) {
    if (!source || count < 0 || (count && !(headers && names))) return refused();
    return create(made, Program{name ? name : "", source, "", "", {names, names + count}, {headers, headers + count}});
}
CALL(hiprtcDestroyProgram, (Program** program)) { return program ? destroy(std::exchange(*program, nullptr)) : refused(); }

CALL(hiprtcCompileProgram, (Program* program, int count, const char** options)) {
    if (!program || count < 0 || (count && !options)) return refused();
    std::string request;
    for (const Texts& list : {Texts{first_module().arch, program->name, program->source}, program->header_names, program->headers,
                              Texts(options, options + count), program->expressions}) {
        request += std::to_string(list.size()) + '\0';
        for (const std::string& field : list) request += field + '\0';
    }
    MemoryFile streams[3];
    if (pwrite(streams[0].descriptor, request.data(), request.size(), 0) != ssize_t(request.size())) return kInternalError;
    bool is_built = run_compiler(streams);
    program->module = streams[1].text(), program->log = streams[2].text(), program->symbols.clear();
    while (is_built && program->symbols.size() < program->expressions.size())
        program->module.erase(0, program->symbols.emplace_back(program->module.c_str()).size() + 1);
    return is_built ? kSuccess : kCompilationFailed;
}

CALL(hiprtcAddNameExpression, (Program* program, const char* expression)) {
    return program && expression ? (program->expressions.push_back(expression), kSuccess) : refused();
}
CALL(hiprtcGetLoweredName, (Program* program, const char* expression, const char** symbol)) {
    for (size_t i = 0; program && expression && i < program->symbols.size(); i++)
        if (program->expressions[i] == expression) return answer(symbol, program->symbols[i].c_str());
    return kUnknownExpression;
}

// The size of the log counts its last zero.
template <std::string Program::* member> Result size_of(Program* program, size_t* size) {
    return program ? answer(size, (program->*member).size() + (member == &Program::log)) : refused();
}
template <std::string Program::* member> Result text_of(Program* program, char* out) {
    size_t size;
    return size_of<member>(program, &size) ?: out ? (memcpy(out, (program->*member).c_str(), size), kSuccess) : refused();
}
EXPORT(hiprtcGetCodeSize, size_of<&Program::module>)
EXPORT(hiprtcGetCode, text_of<&Program::module>)
EXPORT(hiprtcGetProgramLogSize, size_of<&Program::log>)
EXPORT(hiprtcGetProgramLog, text_of<&Program::log>)

const char* status_text(Result status) {
    return status == kSuccess ? "HIPRTC_SUCCESS"
           : status == kInvalidValue ? "HIPRTC_ERROR_INVALID_INPUT"
           : status == kCompilationFailed ? "HIPRTC_ERROR_COMPILATION"
           : status == kUnknownExpression ? "HIPRTC_ERROR_NAME_EXPRESSION_NOT_VALID" : "HIPRTC_ERROR_INTERNAL_ERROR";
}
EXPORT(hiprtcGetErrorString, status_text)
CALL(hiprtcVersion, (int* major, int* minor)) { return answer(major, HIP_VERSION_MAJOR) ?: answer(minor, HIP_VERSION_MINOR); }

}  // namespace portkit::libraries::hiprtc
