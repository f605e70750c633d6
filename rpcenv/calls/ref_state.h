#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include <rpcenv/rpc_endpoint_ref.h>

#include "transport/peers/route.h"

namespace rpcenv::detail {

struct RefState;

/// The addresses of a ref that has several, and the one that it uses at present. Any thread may call it.
class Targets {
 public:
  struct Present {
    std::size_t index = 0;
    std::shared_ptr<const RefState> ref;  ///< Null until the first look-up has succeeded.
  };

  explicit Targets(RpcEndpointAddress all)
      : all_(std::move(all)), addresses_(all_.addresses().begin(), all_.addresses().end()) {}

  const RpcEndpointAddress& all() const { return all_; }
  /// It takes no lock, which a forked child may find held.
  const std::optional<RpcAddress>& present_address() const { return addresses_[index_]; }

  Present present() const {
    const std::lock_guard lock(mutex_);
    return {index_, ref_};
  }
  void move_to(Present target) {
    const std::lock_guard lock(mutex_);
    index_ = target.index;
    ref_.swap(target.ref);
  }

  /// Set while a look-up is under way on behalf of one-way messages.
  std::atomic<bool> is_probed = false;

 private:
  const RpcEndpointAddress all_;
  const std::vector<std::optional<RpcAddress>> addresses_;
  mutable std::mutex mutex_;
  std::atomic<std::size_t> index_ = 0;
  std::shared_ptr<const RefState> ref_;
};

/// A base of `RefState`, and not a member, so that the env outlives the link that the route remembers.
struct RefsEnv {
  const std::shared_ptr<Caller> caller;
};

/// What all copies of an `RpcEndpointRef` share.
struct RefState final : RefsEnv, Route {
  RefState(std::shared_ptr<Caller> user, std::string name, PeerId host, const std::optional<RpcAddress>& to_dial,
           std::optional<RpcAddress> to_write, std::string_view its_machine, std::uint64_t number, bool pinned = false)
      : RefsEnv{std::move(user)},
        Route(std::move(name), host, to_dial, !to_dial && to_write, pinned),
        advertised(std::move(to_write)),
        machine(advertised && advertised->is_loopback() ? its_machine : ""),
        registration(number) {}
  /// For one of the library's own endpoints.
  RefState(std::shared_ptr<Caller> user, std::string_view name, PeerId host, const std::optional<RpcAddress>& to_dial)
      : RefsEnv{std::move(user)}, Route(std::string(name), host, to_dial) {}
  /// For a ref with several addresses, which is never itself the route of a message.
  RefState(std::shared_ptr<Caller> user, std::shared_ptr<Targets> several)
      : RefsEnv{std::move(user)},
        Route(several->all().name(), {}, several->all().address()),
        targets(std::move(several)) {}

  /// Throws `invalid_argument` if `ref` is empty.
  static const std::shared_ptr<const RefState>& of(const RpcEndpointRef& ref);
  /// The same, or that of the present target if it has several addresses.
  static std::shared_ptr<const RefState> present(const RpcEndpointRef& ref);
  /// The ref in `field`, dialling `to_dial` if there is one. Throws `invalid_argument` if the field holds none.
  static RpcEndpointRef read(std::shared_ptr<Caller> caller, EndpointRef::Reader field,
                             const std::optional<RpcAddress>& to_dial);
  static void write(const RpcEndpointRef& ref, EndpointRef::Builder field);

  /// A ref that is pinned to the same env, and there to the endpoint with this name and registration.
  RpcEndpointRef pinned_to(std::string_view name, std::uint64_t number) const;
  /// The registration that its requests name, or 0 if any endpoint with its name will do.
  std::uint64_t pin() const { return is_pinned ? registration : 0; }

  const std::optional<RpcAddress> advertised;  ///< What `write_to` passes on, which may not be what this env dials.
  const std::string machine;                   ///< The machine on which a loopback address is valid, or empty.
  const std::uint64_t registration = 0;        ///< Distinguishes successive endpoints with one name. 0 for any.
  const std::shared_ptr<Targets> targets;      ///< Null unless it has several addresses.
};

}  // namespace rpcenv::detail
