#include "rpcenv/stats/stats_codec.h"

#include <charconv>

#include <boost/describe/enum_from_string.hpp>
#include <capnp/compat/json.h>
#include <capnp/dynamic.h>

#include <rpcenv/message_builder.h>

#include "dispatcher/runtime/clock.h"
#include "rpcenv/stats/stats_table.h"
#include "serialization/base/capnp_text.h"
#include "serialization/base/text.h"

namespace rpcenv {
namespace {

using Seconds = std::chrono::duration<double>;
using CountsByCode = std::map<ErrorCode, std::uint64_t>;

struct PeerText {
  std::string id, name, version, address, socket_address, security, subject;
};
struct HandlerText {
  std::string name, kind, type_id, method;
};
struct ErrorCount {
  ErrorCode reason = ErrorCode::unknown;
  std::uint64_t count = 0;
};

template <typename Value, typename T>
concept Is = std::same_as<std::remove_const_t<Value>, T>;

// A struct's members, in the order of their fields in stats.capnp.
template <typename T>
auto members(T& s) {
  const auto member = [&](auto row) -> auto& {
    if constexpr (requires { row.member; })
      return s.*row.member;
    else
      return s.*row;
  };
  return std::apply([&](auto... rows) { return std::tie(member(rows)...); },
                    detail::statistics<std::remove_const_t<T>>);
}
auto members(Is<PeerText> auto& s) {
  return std::tie(s.id, s.name, s.version, s.address, s.socket_address, s.security, s.subject);
}
auto members(Is<ErrorCount> auto& s) { return std::tie(s.reason, s.count); }
auto members(Is<HandlerText> auto& s) { return std::tie(s.name, s.kind, s.type_id, s.method); }

PeerText to_text(const Peer& peer) {
  const auto text = [](const std::optional<RpcAddress>& address) { return address ? address->host_port() : ""; };
  return {to_string(peer.id),
          peer.name(),
          peer.version(),
          text(peer.address()),
          text(peer.socket_address()),
          std::string(to_string(peer.security())),
          peer.subject()};
}

HandlerText to_text(const HandlerInfo& handler) {
  return {handler.name, handler.kind(), hexadecimal(handler.type_id), handler.method};
}

std::uint64_t from_hexadecimal(const std::string& digits) {
  std::uint64_t number = 0;
  std::from_chars(digits.data(), digits.data() + digits.size(), number, 16);
  return number;
}

// The first enumerator stands for one that only a later release knows.
template <typename Enum>
Enum enumerator_named(const std::string& name) {
  Enum value{};
  boost::describe::enum_from_string(name.c_str(), value);
  return value;
}

Peer from_text(const PeerText& peer) {
  const auto address = [](const std::string& text) {
    return text.empty() ? std::nullopt : std::optional(RpcAddress::parse("spark://" + text));
  };
  return {PeerId{from_hexadecimal(peer.id)},
          {peer.name, peer.version, address(peer.address), address(peer.socket_address),
           enumerator_named<Security>(peer.security), peer.subject}};
}

HandlerInfo from_text(const HandlerText& handler) {
  return {handler.name, handler.kind != "send", from_hexadecimal(handler.type_id), handler.method,
          handler.kind == "stream"};
}

template <typename T>
void write_struct(capnp::DynamicStruct::Builder out, const T& value);

// `slot` is a field of the struct `out`, or an index of the list `out`.
template <typename T>
void write(auto out, auto slot, const T& value) {
  if constexpr (std::is_arithmetic_v<T>) {
    out.set(slot, value);
  } else if constexpr (Is<T, Duration>) {
    out.set(slot, Seconds(value).count());
  } else if constexpr (Is<T, std::string>) {
    out.set(slot, capnp::Text::Reader(as_utf8(value)));
  } else if constexpr (Is<T, Peer> || Is<T, HandlerInfo>) {
    write(out, slot, to_text(value));
  } else if constexpr (Is<T, ErrorCode>) {
    write(out, slot, std::string(to_string(value)));
  } else if constexpr (Is<T, CountsByCode::value_type>) {
    write(out, slot, ErrorCount{value.first, value.second});
  } else if constexpr (std::ranges::range<T>) {
    auto list = out.init(slot, value.size()).template as<capnp::DynamicList>();
    for (unsigned index = 0; const auto& element : value) write(list, index++, element);
  } else if constexpr (Is<decltype(out), capnp::DynamicList::Builder>) {
    write_struct(out[slot].template as<capnp::DynamicStruct>(), value);
  } else {
    write_struct(out.init(slot).template as<capnp::DynamicStruct>(), value);
  }
}

template <typename T>
void write_struct(capnp::DynamicStruct::Builder out, const T& value) {
  auto field = out.getSchema().getFields();
  std::apply([&, index = 0U](const auto&... member) mutable { (write(out, field[index++], member), ...); },
             members(value));
}

template <typename T>
T read(const capnp::DynamicValue::Reader& in) {
  T value{};
  if constexpr (std::is_arithmetic_v<T>) {
    value = in.as<T>();
  } else if constexpr (Is<T, Duration>) {
    const Seconds seconds(in.as<double>());
    if (seconds.count() > 0 && seconds < Duration::max()) value = std::chrono::round<Duration>(seconds);
  } else if constexpr (Is<T, std::string>) {
    value = view(in.as<capnp::Text>());
  } else if constexpr (Is<T, Peer> || Is<T, HandlerInfo>) {
    value = from_text(read<decltype(to_text(value))>(in));
  } else if constexpr (Is<T, ErrorCode>) {
    value = enumerator_named<ErrorCode>(read<std::string>(in));
  } else if constexpr (Is<T, CountsByCode>) {
    for (const auto& [reason, count] : read<std::vector<ErrorCount>>(in)) value[reason] += count;
  } else if constexpr (std::ranges::range<T>) {
    for (const auto element : in.as<capnp::DynamicList>()) value.push_back(read<typename T::value_type>(element));
  } else {
    const auto fields = in.as<capnp::DynamicStruct>();
    auto read_next = [&, index = 0U]<typename Member>(Member& member) mutable {
      member = read<Member>(fields.get(fields.getSchema().getFields()[index++]));
    };
    std::apply([&](auto&... member) { (read_next(member), ...); }, members(value));
  }
  return value;
}

// The codec would write a count as a string, lest a reader round it.
struct CountAsNumber final : capnp::JsonCodec::Handler<std::uint64_t> {
  void encode(const capnp::JsonCodec& /*codec*/, std::uint64_t count, capnp::JsonValue::Builder out) const override {
    out.setNumber(static_cast<double>(count));
  }
  std::uint64_t decode(const capnp::JsonCodec& /*codec*/, capnp::JsonValue::Reader in) const override {
    return static_cast<std::uint64_t>(in.getNumber());
  }
};

}  // namespace

Message<wire::GetStats::Reply> detail::encode_stats(const EnvStats& stats) {
  return make_message<wire::GetStats::Reply>([&](wire::GetStats::Reply::Builder out) { write_struct(out, stats); });
}

EnvStats detail::decode_stats(wire::GetStats::Reply::Reader stats) { return read<EnvStats>(stats); }

std::string to_json(const EnvStats& stats) {
  CountAsNumber counts;
  capnp::JsonCodec codec;
  codec.addTypeHandler(counts);
  return codec.encode(*detail::encode_stats(stats)).cStr();
}

}  // namespace rpcenv
