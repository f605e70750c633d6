#include "os/process_session.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <set>
#include <string>
#include <thread>
#include <utility>

#include "os/system.h"

namespace program {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

// Within these, the ids of a session's processes lie between its leader's and the last that the system gave out.
constexpr auto young_age = 250ms;
constexpr pid_t most_ids_tried = 1024;
// For a process that the leader has just killed, or that is about to call setsid.
constexpr auto leftover_patience = 100ms;

// What follows the last `mark` in the start of a file of /proc. Empty if the file has gone.
std::string text_after(char mark, const std::string& path) {
  const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  std::array<char, 128> buffer{};
  const std::string_view text(buffer.data(), std::max<ssize_t>(::read(file, buffer.data(), buffer.size()), 0));
  return std::string(text.substr(text.rfind(mark) + 1));
}

pid_t id_in(const std::string& text) { return static_cast<pid_t>(std::strtol(text.c_str(), nullptr, 10)); }

// An orphan stays a zombie for as long as init likes.
bool is_alive(pid_t id) {
  const std::string state = text_after(')', "/proc/" + std::to_string(id) + "/stat");
  return !state.empty() && !state.starts_with(" Z") && !state.starts_with(" X");
}

}  // namespace

std::vector<pid_t> ProcessSession::others() const {
  std::vector<pid_t> found;
  const auto consider = [&](pid_t id) {
    if (id > 0 && id != leader_ && ::getsid(id) == leader_) found.push_back(id);
  };
  // On a busy machine, listing every process would take longer than a short task does.
  const pid_t last = id_in(text_after(' ', "/proc/loadavg"));
  if (last >= leader_ && last - leader_ <= most_ids_tried && Clock::now() - began_ < young_age) {
    for (pid_t id = leader_; id <= last; ++id) consider(id);
    return found;
  }
  std::error_code error;
  for (std::filesystem::directory_iterator entry("/proc", error); entry != std::filesystem::end(entry);
       entry.increment(error))
    consider(id_in(entry->path().filename()));
  return found;
}

// By groups, whose processes cannot escape by forking, until a search finds no new group.
void ProcessSession::signal(int number) const {
  ::kill(-leader_, number);
  std::set<pid_t> signalled{leader_};
  for (std::size_t before = 0; std::exchange(before, signalled.size()) != signalled.size();) {
    for (const pid_t id : others()) {
      if (const pid_t group = ::getpgid(id); group > 1 && signalled.insert(group).second) ::kill(-group, number);
    }
  }
}

bool ProcessSession::end(bool has_leader_ended, const std::function<void()>& meanwhile) const {
  std::vector<pid_t> found;
  const auto any_is_alive = [&] {
    return (!has_leader_ended && is_alive(leader_)) || std::ranges::any_of(found = others(), is_alive);
  };
  const auto ends_within = [&](Clock::duration limit) {
    for (const auto deadline = Clock::now() + limit; any_is_alive(); std::this_thread::sleep_for(5ms)) {
      if (Clock::now() >= deadline) return false;
      meanwhile();
    }
    return true;
  };
  const bool have_stayed = !has_leader_ended || !ends_within(leftover_patience);
  if (have_stayed) {
    for (const int number : {SIGTERM, SIGCONT}) signal(number);  // One that is stopped would not act on it.
    ends_within(time_to_clean_up);
  }
  have_stayed || !found.empty() ? signal(SIGKILL) : void(::kill(-leader_, SIGKILL));
  return have_stayed;
}

}  // namespace program
