#include "executor/guardian.h"

#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <charconv>

#include "os/process_session.h"

namespace program {
namespace {

// After the name in a process's stat come its state, parent, group and session. `sweep` signals each group once, and
// fails if no process is alive. A task's pipes get a reader, or else its first word of farewell would kill it.
// `finish` runs also if the shell gives up because it cannot fork.
constexpr std::string_view script = R"sh(
trap '' HUP INT TERM USR1
read -r _
sweep() {
  alive= groups= before=-
  while [ -n "$sessions" ] && [ "$groups" != "$before" ]; do
    before=$groups
    for file in /proc/[0-9]*/stat; do
      read -r stat <"$file" || continue
      set -- ${stat##*) }
      case $sessions in *" $4 "*) ;; *) continue ;; esac
      [ "$1" = Z ] || alive=yes
      case $groups in *" $3 "*) continue ;; esac
      groups="$groups $3 "
      for signal in $signals; do kill -s "$signal" -- "-$3"; done
    done
  done
  [ -n "$alive" ]
}
finish() {
  signals=KILL
  sweep
  [ -z "$FOLDER" ] || { chmod -R u+rwx -- "$FOLDER"; rm -rf -- "$FOLDER"; }
  kill -s KILL 0
}
trap finish EXIT
sessions=
while read -r session; do [ -z "$session" ] || sessions="$sessions $session "; done <&3
[ -n "$sessions" ] || exit
for session in $sessions; do { sleep 60 & } 4<"/proc/$session/fd/1" 5<"/proc/$session/fd/2"; done
sleep "$CLEAN_UP" &
signals='TERM CONT'
while sweep && kill -0 $!; do signals=; sleep 0.05; done)sh";

}  // namespace

Guardian::Guardian(const std::filesystem::path& folder)
    : sessions_(checked(::memfd_create("sessions", MFD_CLOEXEC), "make a memfd")) {
  Pipe pipe;
  lifeline_ = std::move(pipe.write_end);
  std::vector<std::string> environment = own_environment();
  std::erase_if(environment, [](const std::string& variable) { return !variable.starts_with("PATH="); });
  environment.push_back("CLEAN_UP=" + std::to_string(ProcessSession::time_to_clean_up.count()));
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
