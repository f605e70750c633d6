#include "tests/support/streamer.h"

#include <boost/asio/use_awaitable.hpp>

namespace test {
namespace {

using boost::asio::use_awaitable;

boost::asio::awaitable<void> serve(std::shared_ptr<Streamer::Record> record, Message<Series> request,
                                   rpcenv::RpcStreamContext<Series> call) try {
  ++record->started;
  for (std::int64_t value = 0; value < request->getCount(); ++value, ++record->written) {
    const auto output = rpcenv::make_message<Series::Output>([&](Series::Output::Builder item) {
      item.setValue(value);
      if (value % 2 == 1) item.initPadding(request->getPadding());
    });
    co_await call.write(output, use_awaitable);
  }
  std::int64_t inputs = 0;
  while (const auto item = co_await call.read(use_awaitable)) {
    EXPECT_EQ(item->getValue(), inputs++);
    ++record->read;
  }
  ++record->ends_read;
  call.reply([&](Series::Reply::Builder reply) { reply.setInputs(inputs); });
} catch (...) {
  record->failures.push(RpcError::from(std::current_exception()));
  throw;
}

}  // namespace

Streamer::Streamer(rpcenv::RpcEndpoint& endpoint) {
  endpoint.receive_stream<Series>(std::bind_front(serve, record));
  endpoint.receive_stream(
      "drive", [kept = &record->kept](const auto& /*request*/, const StreamCall& call) { kept->push(call); });
}

Message<Series> series(std::int64_t count, std::uint32_t padding) {
  return rpcenv::make_message<Series>([&](Series::Builder request) {
    request.setCount(count);
    request.setPadding(padding);
  });
}

Message<Series::Input> input(std::int64_t value, std::size_t padding) {
  return rpcenv::make_message<Series::Input>([&](Series::Input::Builder item) {
    item.setValue(value);
    item.initPadding(padding);
  });
}

void read_series(const rpcenv::RpcStream<Series>& stream, std::int64_t& read) {
  for (; const auto item = stream.read_sync(); ++read) {
    if (item->getValue() != read) throw std::logic_error("output " + std::to_string(read) + " is missing");
  }
}

}  // namespace test
