#pragma once

#include <cstdint>
#include <list>
#include <map>
#include <memory>

#include "dispatcher/inbox_message.h"

namespace rpcenv {

/// The paused messages of one inbox, in one queue for each sender. Other senders' messages run meanwhile. For one
/// thread at a time.
class PausedMessages {
 public:
  bool empty() const { return lines_.empty(); }

  /// Takes `message` if it must wait, or if an earlier one of its sender does.
  bool take_if_paused(std::unique_ptr<InboxMessage>& message, Inbox& inbox) {
    const bool is_behind = !empty() && lines_.contains(message->sender());
    if (!is_behind && !message->must_wait(inbox)) return false;
    MessageQueue& line = lines_[message->sender()];
    message->on_paused();
    line.push(std::move(message));
    return true;
  }

  /// The next message of the first sender in `resumed` that need not wait, or null. Senders leave `resumed` once they
  /// have no such message.
  std::unique_ptr<InboxMessage> next_of(std::list<std::uint64_t>& resumed, Inbox& inbox) {
    for (; !resumed.empty(); resumed.pop_front()) {
      const auto line = lines_.find(resumed.front());
      if (line != lines_.end() && !line->second.front().must_wait(inbox)) return pop(line);
    }
    return nullptr;
  }

  /// The next message of any sender, whether it must wait or not. There must be one.
  std::unique_ptr<InboxMessage> next_of_any() { return pop(lines_.begin()); }

 private:
  using Lines = std::map<std::uint64_t, MessageQueue>;

  std::unique_ptr<InboxMessage> pop(Lines::iterator line) {
    std::unique_ptr<InboxMessage> message = line->second.pop();
    if (line->second.empty()) lines_.erase(line);
    return message;
  }

  Lines lines_;
};

}  // namespace rpcenv
