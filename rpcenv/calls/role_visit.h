#pragma once

#include <atomic>
#include <memory>
#include <optional>

#include "dispatcher/runtime/io_role.h"
#include "transport/network.h"

namespace rpcenv::detail {

/// One blocking call's use of the I/O role that will read its reply. The caller takes that role if it lies. A *regular*
/// caller, whose calls follow each other closely, is also promised it, and leaves it lying for its next call.
/// It is made before the call starts, and only its thread calls it.
class RoleVisit {
 public:
  /// What the thread that decides the call must know of the visit.
  class Notice {
   public:
    /// These two surround the step that lets the caller see its outcome.
    void before_decision() const;
    void after_decision() const;

   private:
    friend class RoleVisit;
    std::shared_ptr<IoRole> role_;
    bool holds_ = false;
    bool is_regular_ = false;
  };

  /// Does nothing if `role` is null.
  explicit RoleVisit(std::shared_ptr<IoRole> role);
  RoleVisit(const RoleVisit&) = delete;
  RoleVisit& operator=(const RoleVisit&) = delete;
  ~RoleVisit();

  const Notice& notice() const { return notice_; }
  /// If the caller holds the role, runs its events until `is_decided` or their end, and puts it down.
  void read_until(const std::atomic<bool>& is_decided, Poller& poller);

 private:
  void leave();

  Notice notice_;
  std::optional<IoScope> while_held_;  // Starting the call may run a deleter, which must not block.
};

}  // namespace rpcenv::detail
