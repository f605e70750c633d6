#include "job/job_log.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <filesystem>
#include <optional>
#include <span>
#include <stdexcept>
#include <utility>

#include <fmt/format.h>

#include "os/text.h"

namespace program {
namespace {

constexpr std::string_view header = "Seq\tHost\tStarttime\tJobRuntime\tSend\tReceive\tExitval\tSignal\tCommand";
constexpr std::string_view advice = "add tasks only at the end, and to drop one, put `true` in its place";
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

std::size_t hash_of(std::string_view command) { return std::hash<std::string_view>()(trimmed(command)); }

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

JobLog::JobLog(const std::string& path, bool is_resumed)
    : name_("the job log " + path), has_output_file_(is_file(STDOUT_FILENO)) {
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
  std::ranges::sort(records_, {}, &Record::seq);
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
  // One that is cut off in its command stays, as that of a task that has changed.
  const bool is_whole = !header.starts_with(trimmed(line)) && (!has_header_ || parse_entry(trimmed(line)));
  if (is_whole) take_line(trimmed(line), number);
  checked(::ftruncate(file_, whole_lines_size + (is_whole ? std::ssize(line) : 0)), "mend " + name_);
  if (is_whole) write_all(file_, "\n", name_);
}

void JobLog::take_line(std::string_view line, std::size_t number) {
  if (line == header) has_header_ = true;
  if (line == header || line.find_first_not_of(" \t") == std::string_view::npos) return;
  if (!has_header_) refuse(number, "this is not the header of a job log");
  const std::optional<Entry> entry = parse_entry(line);
  if (!entry) refuse(number, "it does not have the 9 columns of a job log, with tabs between them");
  if (entry->seq == 0) refuse(number, "it is of task 0, and tasks count from 1");
  records_.push_back({entry->seq, hash_of(entry->command), number,
                      entry->exit_value == 0 && entry->signal == 0 ? State::succeeded : State::failed});
}

void JobLog::refuse(std::size_t line, const std::string& why) const {
  throw std::runtime_error(fmt::format("{}, line {}: {}", name_, line, why));
}

JobLog::State JobLog::look_up(const Task& task) {
  if (records_.empty()) return State::absent;
  const std::size_t hash = hash_of(task.command);
  const std::span records(std::ranges::lower_bound(records_, task.seq, {}, &Record::seq),
                          std::ranges::upper_bound(records_, task.seq, {}, &Record::seq));
  State state = State::absent;
  for (const Record& record : records) state = std::max(state, record.command_hash == hash ? record.state : state);
  if (state != State::absent) return state;

  // After a line is put in or taken out, all behind it would run again.
  const auto refuse_move = [this](const Record& record, std::size_t line) {
    refuse(record.line, fmt::format("its task {} has moved, to line {} of the tasks; {}", record.seq, line, advice));
  };
  if (unclaimed_.contains(hash)) refuse_move(unclaimed_.at(hash), task.line);
  for (const Record& record : records) {
    if (record.state != State::succeeded) continue;
    if (unlogged_.contains(record.command_hash)) refuse_move(record, unlogged_.at(record.command_hash));
    unclaimed_.emplace(record.command_hash, record);
  }
  if (task.seq < records_.back().seq) unlogged_.emplace(hash, task.line);
  changed_ += records.empty() ? 0 : 1;
  return State::absent;
}

void JobLog::check_none_beyond(std::size_t tasks) const {
  if (records_.empty() || records_.back().seq <= tasks) return;
  refuse(records_.back().line,
         fmt::format("it is of task {}, and the job has {}; {}", records_.back().seq, count_of(tasks, "task"), advice));
}

void JobLog::append(const Attempt& attempt) {
  using Seconds = std::chrono::duration<double>;
  const auto [exit_value, signal] = columns_for(attempt.failure);
  std::string host = printable(attempt.executor);
  std::ranges::replace(host, ' ', '_');  // GNU parallel would take a space for the column's end.
  const auto now = std::chrono::steady_clock::now();
  std::unique_lock lock(mutex_);
  if (unwritten_.empty()) unwritten_since_ = now;
  unwritten_ += fmt::format("{}\t{}\t{:.3f}\t{:10.3f}\t0\t{}\t{}\t{}\t{}\n", attempt.task.seq, host,
                            Seconds(attempt.start_time.time_since_epoch()).count(), Seconds(attempt.runtime).count(),
                            attempt.received, exit_value, signal, attempt.task.command);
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
