#pragma once

#include <cstddef>
#include <memory>
#include <mutex>

#include <boost/intrusive/list.hpp>

namespace rpcenv {

/// One byte limit for all the names that are not registered, which would otherwise each admit a message of any size.
/// It gives out shares first come first served, and always when none is out.
/// Any thread may call it, and it calls no member under `mutex_`.
class SharedBudget {
 public:
  class Member : public std::enable_shared_from_this<Member> {
   public:
    virtual ~Member() = default;
    /// The answer to `want`. The member must give these bytes back.
    virtual void on_share(std::size_t bytes) = 0;

   private:
    friend class SharedBudget;
    boost::intrusive::list_member_hook<> in_line_;
    std::size_t wanted_ = 0;
  };

  explicit SharedBudget(std::size_t limit) : limit_(limit) {}

  /// Not again before the answer, which may come at once.
  void want(Member& member, std::size_t bytes);
  void give_back(std::size_t bytes);
  /// From the member's destructor.
  void forget(Member& member);

 private:
  void give_out(std::unique_lock<std::mutex>& lock);

  const std::size_t limit_;
  std::mutex mutex_;
  std::size_t given_ = 0;
  bool is_giving_out_ = false;
  boost::intrusive::list<Member,
                         boost::intrusive::member_hook<Member, boost::intrusive::list_member_hook<>, &Member::in_line_>>
      line_;
};

}  // namespace rpcenv
