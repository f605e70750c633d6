
#include <ostream>

#include <boost/describe/enum_to_string.hpp>
#include <kj/exception.h>

#include <rpcenv/rpc_error.h>

#include "serialization/base/text.h"

namespace rpcenv {

RpcError::RpcError(ErrorCode code, const std::string& text, Ran ran, std::int64_t application_code,
                   bool has_transient_cause)
    : std::runtime_error(text),
      code_(code),
      ran_(ran),
      application_code_(application_code),
      has_transient_cause_(has_transient_cause) {}

RpcError RpcError::from(const std::exception_ptr& thrown) {
  if (!thrown) return {ErrorCode::unknown, "no error", Ran::maybe};
  try {
    std::rethrow_exception(thrown);
  } catch (const RpcError& error) {
    return error;
  } catch (const kj::Exception& error) {
    // Its what() would add source paths and a stack trace.
    return {ErrorCode::unknown, error.getDescription().cStr(), Ran::maybe};
  } catch (const std::exception& error) {
    return {ErrorCode::unknown, error.what(), Ran::maybe};
  } catch (...) {
    return {ErrorCode::unknown, "something that is not a std::exception was thrown", Ran::maybe};
  }
}

RpcError RpcError::within(std::string_view context) const {
  RpcError wider(code_, fmt::format("{}: {}", context, what()), ran_, application_code_, has_transient_cause_);
  wider.context_size_ = std::string_view(wider.what()).size() - reason().size();
  return wider;
}

std::string_view to_string(ErrorCode code) noexcept { return boost::describe::enum_to_string(code, "unknown"); }

std::string_view to_string(Ran ran) noexcept { return boost::describe::enum_to_string(ran, "maybe"); }

std::ostream& operator<<(std::ostream& out, ErrorCode code) { return out << to_string(code); }
std::ostream& operator<<(std::ostream& out, Ran ran) { return out << to_string(ran); }

}  // namespace rpcenv
