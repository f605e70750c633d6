#include "rpcenv/sim/trace.h"

#include "serialization/base/text.h"

namespace rpcenv::sim {
namespace {

constexpr std::size_t most_lines = 1'000'000;

}  // namespace

void Trace::add(std::string_view text) {
  const auto micros = std::chrono::duration_cast<std::chrono::microseconds>(clock_.now() - Scheduler::start).count();
  const std::lock_guard lock(mutex_);
  if (lines_.size() == most_lines) lines_.pop_front();
  lines_.push_back(fmt::format("{:4}.{:06}s {}\n", micros / 1'000'000, micros % 1'000'000, printable(text)));
}

std::string Trace::text(std::size_t most) const {
  const std::lock_guard lock(mutex_);
  std::string text;
  for (std::size_t i = lines_.size() - std::min(most, lines_.size()); i < lines_.size(); ++i) text += lines_[i];
  return text;
}

void Trace::set_name(PeerId env, const std::string& name) {
  const std::lock_guard lock(mutex_);
  names_[env] = name;
}

std::string Trace::name_of(PeerId env) const {
  const std::lock_guard lock(mutex_);
  return names_.at(env);
}

}  // namespace rpcenv::sim
