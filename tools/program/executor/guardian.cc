#include "executor/guardian.h"

#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <charconv>

namespace program {
namespace {

// After the name in a process's stat come its state, parent, group and session.
constexpr std::string_view script = R"sh(
trap '' HUP INT TERM
read -r _
sessions=
while read -r session; do
  [ -z "$session" ] || { kill -s KILL -- "-$session"; sessions="$sessions $session "; }
done <&3
killed=$sessions before=
while [ "$killed" != "$before" ]; do
  before=$killed
  for file in /proc/[0-9]*/stat; do
    read -r stat <"$file" || continue
    set -- ${stat##*) }
    case $sessions in *" $4 "*) ;; *) continue ;; esac
    case $killed in *" $3 "*) ;; *) kill -s KILL -- "-$3"; killed="$killed $3 " ;; esac
  done
done
[ -z "$FOLDER" ] || { chmod -R u+rwx -- "$FOLDER"; rm -rf -- "$FOLDER"; })sh";

}  // namespace

Guardian::Guardian(const std::filesystem::path& folder)
    : sessions_(checked(::memfd_create("sessions", MFD_CLOEXEC), "make a memfd")) {
  Pipe pipe;
  lifeline_ = std::move(pipe.write_end);
  std::vector<std::string> environment = own_environment();
  std::erase_if(environment, [](const std::string& variable) { return !variable.starts_with("PATH="); });
  environment.push_back("FOLDER=" + folder.native());
  process_.emplace(
      Child::Command{"/bin/sh", {"sh", "-c", std::string(script)}, environment, {pipe.read_end, -1, -1, sessions_}});
}

Guardian::~Guardian() noexcept {
  lifeline_ = nullptr;
  process_->reap();
}

void Guardian::enter(std::size_t slot) const { write_line(slot, ::getpid()); }

void Guardian::leave(std::size_t slot) const { write_line(slot, 0); }

// The shell passes over the zeros of a slot that was never written.
void Guardian::write_line(std::size_t slot, int session) const {
  std::array<char, 16> line{};
  line.fill(' ');
  line.back() = '\n';
  if (session != 0) std::to_chars(line.begin(), line.end() - 1, session);
  std::ignore = ::pwrite(sessions_, line.data(), line.size(), static_cast<off_t>(slot * line.size()));
}

}  // namespace program
