#include "driver/printer.h"

#include <boost/asio/post.hpp>

namespace program {

void Printer::print(Output output, std::string complaint) {
  if (output.pieces.empty() && complaint.empty()) return;
  boost::asio::post(executor(), [this, output = std::move(output), complaint = std::move(complaint)] {
    for (const auto& [descriptor, extent] : output.pieces) {
      if (is_abandoned_) return;
      console_.pass_on(descriptor, spool_.load(extent));
      spool_.drop(extent);
    }
    if (!complaint.empty() && !is_abandoned_) console_.say(complaint);
  });
}

void Printer::finish(int status, std::string summary) {
  boost::asio::post(executor(), [this, status, summary = std::move(summary)] { exit_waiter_.decide(status, summary); });
}

void Printer::on_error(const std::exception_ptr& error) {
  abandon();
  exit_waiter_.decide(1, rpcenv::RpcError::from(error).what());
}

}  // namespace program
