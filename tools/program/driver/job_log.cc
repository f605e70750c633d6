#include "driver/job_log.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <filesystem>
#include <optional>
#include <stdexcept>
#include <utility>

#include <fmt/format.h>

#include "os/text.h"

namespace program {
namespace {

constexpr std::string_view header = "Seq\tHost\tStarttime\tJobRuntime\tSend\tReceive\tExitval\tSignal\tCommand";
constexpr std::size_t max_line = max_command + 4096;
// Tasks that are printed and not yet logged are printed again after a SIGKILL.
constexpr std::chrono::milliseconds longest_batch(20);

struct Entry {
  std::size_t seq;
  int exit_value;
  int signal;
  std::string_view command;
};

template <typename Number>
std::optional<Number> number_in(std::string_view text) {
  Number number{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc() && end == text.end() ? std::optional(number) : std::nullopt;
}

// The command is the last column, and may have tabs of its own.
std::optional<Entry> parse_entry(std::string_view line) {
  std::array<std::string_view, 8> columns;
  for (std::string_view& column : columns) {
    const std::size_t tab = line.find('\t');
    if (tab == std::string_view::npos) return std::nullopt;
    column = line.substr(0, tab);
    line.remove_prefix(tab + 1);
  }
  const auto seq = number_in<std::size_t>(columns[0]);
  const auto exit_value = number_in<int>(columns[6]);
  const auto signal = number_in<int>(columns[7]);
  return seq && exit_value && signal ? std::optional(Entry{*seq, *exit_value, *signal, line}) : std::nullopt;
}

bool is_file(int descriptor) {
  struct stat status {};
  return ::fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode);
}

// Without what editors add or take away.
std::string_view trimmed(std::string_view line) {
  if (line.starts_with(byte_order_mark)) line.remove_prefix(byte_order_mark.size());
  return line.substr(0, line.find_last_not_of(' ') + 1);
}

// Exitval and Signal. As for GNU parallel, the first is -1 if the task has failed and its shell does not show why.
std::pair<int, int> columns_for(std::string_view failure) {
  const auto number_after = [&](std::string_view words) {
    const std::size_t at = failure.find(words);
    int number = 0;
    if (at != std::string_view::npos) std::from_chars(&failure[at] + words.size(), failure.end(), number);
    return number;
  };
  const int status = number_after("exit status ");
  const bool is_by_itself = failure.empty() || failure.starts_with("killed by signal ");
  return {status != 0 || is_by_itself ? status : -1, number_after("killed by signal ")};
}

}  // namespace

JobLog::JobLog(const std::string& path, bool is_resumed, const std::vector<Task>& tasks)
    : name_("the job log " + path), tasks_(tasks), states_(tasks.size()), has_output_file_(is_file(STDOUT_FILENO)) {
  const auto status = std::filesystem::status(path);
  if (exists(status) && !is_regular_file(status)) throw std::runtime_error(name_ + " is not a regular file");
  const int opened = ::open(path.c_str(), O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC | (is_resumed ? 0 : O_EXCL), 0666);
  if (opened < 0 && errno == EEXIST)
    throw std::runtime_error(name_ + " exists: pass --resume or --resume-failed to go on with it, or remove it");
  file_ = Descriptor(checked(opened, "open " + name_));
  // Some network file systems have no locks, and their logs are still of use.
  if (::flock(file_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
    throw std::runtime_error(name_ + " is in use by another driver");
  read();
  if (!has_header_) write_all(file_, std::string(header) + '\n', name_);
}

void JobLog::read() {
  std::string buffer(std::size_t{64} << 10U, '\0');
  std::string line;
  std::size_t number = 1;
  off_t whole_lines_size = 0;
  char previous = '\n';
  while (const ssize_t bytes = checked(::read(file_, buffer.data(), buffer.size()), "read " + name_)) {
    for (const char c : std::string_view(buffer).substr(0, bytes)) {
      const bool ends_crlf = std::exchange(previous, c) == '\r' && c == '\n';
      if (c != '\n' && c != '\r' && line.size() < max_line) {
        line += c;
        continue;
      }
      if (!ends_crlf) take_line(trimmed(line), number++);
      whole_lines_size += std::ssize(line) + 1;
      line.clear();
    }
  }
  if (line.empty()) return;
  line.erase(line.find_last_not_of('\0') + 1);  // After a power cut, a file may end in zeros.
  const bool is_whole = !is_cut_off(trimmed(line));
  if (is_whole) take_line(trimmed(line), number);
  checked(::ftruncate(file_, whole_lines_size + (is_whole ? std::ssize(line) : 0)), "mend " + name_);
  if (is_whole) write_all(file_, "\n", name_);
}

bool JobLog::is_cut_off(std::string_view last_line) const {
  if (header.starts_with(last_line)) return true;
  if (!has_header_) return false;
  const std::optional<Entry> entry = parse_entry(last_line);
  if (!entry) return true;
  if (entry->seq == 0 || entry->seq > tasks_.size()) return false;
  const std::string_view command = trimmed(tasks_[entry->seq - 1].command);
  return command != entry->command && command.starts_with(entry->command);
}

void JobLog::take_line(std::string_view line, std::size_t number) {
  const auto refuse = [&](const std::string& why) {
    throw std::runtime_error(fmt::format("{}, line {}: {}", name_, number, why));
  };
  if (line == header) has_header_ = true;
  if (line == header || line.find_first_not_of(" \t") == std::string_view::npos) return;
  if (!has_header_) refuse("this is not the header of a job log");
  const std::optional<Entry> entry = parse_entry(line);
  if (!entry) return refuse("it does not have the 9 columns of a job log, with tabs between them");
  if (entry->seq == 0 || entry->seq > tasks_.size())
    refuse(fmt::format("it is of task {}, and the job has {}", entry->seq, count_of(tasks_.size(), "task")));
  const Task& task = tasks_[entry->seq - 1];
  if (trimmed(entry->command) != trimmed(task.command)) {
    refuse(fmt::format("it is of another job: its task {} is '{}', and ours, on line {} of the tasks, is '{}'",
                       entry->seq, shortened(entry->command), task.line, shortened(task.command)));
  }
  State& state = states_[entry->seq - 1];
  state = std::max(state, entry->exit_value == 0 && entry->signal == 0 ? State::succeeded : State::failed);
}

void JobLog::append(const Attempt& attempt) {
  using Seconds = std::chrono::duration<double>;
  std::size_t received = 0;
  for (const Attempt::Piece& piece : attempt.output) received += piece.extent.size;
  const auto [exit_value, signal] = columns_for(attempt.failure);
  std::string host = printable(attempt.executor);
  std::ranges::replace(host, ' ', '_');  // GNU parallel would take a space for the column's end.
  const auto now = std::chrono::steady_clock::now();
  std::unique_lock lock(mutex_);
  if (unwritten_.empty()) unwritten_since_ = now;
  unwritten_ += fmt::format("{}\t{}\t{:.3f}\t{:10.3f}\t0\t{}\t{}\t{}\t{}\n", attempt.task + 1, host,
                            Seconds(attempt.start_time.time_since_epoch()).count(), Seconds(attempt.runtime).count(),
                            received, exit_value, signal, tasks_[attempt.task].command);
  if (has_output_file_ && now - unwritten_since_ < longest_batch) return;
  lock.unlock();
  commit();
}

void JobLog::commit() {
  const std::lock_guard lock(mutex_);
  const std::string lines = std::exchange(unwritten_, {});
  if (lines.empty()) return;
  // Some file systems cannot sync, and their logs are still of use.
  if (has_output_file_ && ::fdatasync(STDOUT_FILENO) != 0 && errno != EINVAL) throw_errno("write to standard output");
  write_all(file_, lines, name_);
}

}  // namespace program
