#include "executor/guardian.h"

#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <charconv>

namespace program {
namespace {

constexpr std::string_view script = R"(
trap '' HUP INT TERM
read -r _
while read -r group; do [ -z "$group" ] || kill -s KILL -- "-$group"; done <&3
[ -z "$FOLDER" ] || { chmod -R u+rwx -- "$FOLDER"; rm -rf -- "$FOLDER"; })";

}  // namespace

Guardian::Guardian(const std::filesystem::path& folder)
    : groups_(checked(::memfd_create("groups", MFD_CLOEXEC), "make a memfd")) {
  Pipe pipe;
  lifeline_ = std::move(pipe.write_end);
  std::vector<std::string> environment = own_environment();
  std::erase_if(environment, [](const std::string& variable) { return !variable.starts_with("PATH="); });
  environment.push_back("FOLDER=" + folder.native());
  process_.emplace(
      Child::Command{"/bin/sh", {"sh", "-c", std::string(script)}, environment, {pipe.read_end, -1, -1, groups_}});
}

Guardian::~Guardian() noexcept {
  lifeline_ = nullptr;
  process_->reap();
}

void Guardian::enter(std::size_t slot) const { write_line(slot, ::getpid()); }

void Guardian::leave(std::size_t slot) const { write_line(slot, 0); }

// The shell passes over the zeros of a slot that was never written.
void Guardian::write_line(std::size_t slot, int group) const {
  std::array<char, 16> line{};
  line.fill(' ');
  line.back() = '\n';
  if (group != 0) std::to_chars(line.begin(), line.end() - 1, group);
  std::ignore = ::pwrite(groups_, line.data(), line.size(), static_cast<off_t>(slot * line.size()));
}

}  // namespace program
