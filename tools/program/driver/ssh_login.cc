#include "driver/ssh_login.h"

#include <algorithm>
#include <charconv>

#include <boost/algorithm/string/trim.hpp>
#include <fmt/core.h>

#include "common/settings.h"
#include "job/task_file.h"
#include "os/text.h"

namespace program {
namespace {

bool is_number(std::string_view text) {
  return !text.empty() && text.find_first_not_of("0123456789") == std::string_view::npos;
}

SshLogin parse_login(const std::string& whole, const std::string& origin) {
  const auto refuse = [&](std::string_view why) {
    throw UsageError(fmt::format("{}: '{}' {}", origin, shortened(whole), why));
  };
  SshLogin login;
  std::string text = boost::trim_copy(whole);
  if (const std::size_t slash = text.find('/'); slash != std::string::npos && is_number(text.substr(0, slash))) {
    std::from_chars(text.data(), text.data() + slash, login.slots.emplace());
    if (*login.slots < 1 || *login.slots > most_slots) refuse(fmt::format("must have 1 to {} slots", most_slots));
    text.erase(0, slash + 1);
  }
  const std::size_t last_word = text.find_last_of(" \t") + 1;
  login.command = boost::trim_copy(text.substr(0, last_word));
  login.host = text.substr(last_word);
  if (login.host.empty() || login.host.starts_with('-') ||
      (login.host.find('/') != std::string::npos && !login.host.starts_with("ssh://")))
    refuse("is not [SLOTS/][USER@]HOST[:PORT]");
  // Unless it is in brackets, an IPv6 address has no port.
  const std::size_t colon = login.host.rfind(':');
  const bool has_port = colon != std::string::npos && colon > 0 && is_number(login.host.substr(colon + 1)) &&
                        (login.host.find(':') == colon || login.host[colon - 1] == ']');
  if (has_port && !login.host.starts_with("ssh://")) login.host.insert(0, "ssh://");
  return login;
}

}  // namespace

std::vector<SshLogin> read_ssh_logins(const std::vector<std::string>& given, const std::optional<std::string>& file) {
  std::vector<SshLogin> logins;
  logins.reserve(given.size());
  for (const std::string& text : given) logins.push_back(parse_login(text, "--ssh"));
  if (!file) return logins;
  for (const auto& [seq, line, text] : TaskFile(*file, "hosts").read_all()) {
    const std::size_t comment = std::min(text.find(" #"), text.find("\t#"));
    logins.push_back(parse_login(text.substr(0, comment), fmt::format("{}, line {}", *file, line)));
  }
  if (logins.empty()) throw UsageError("--ssh-file: " + *file + " names no host");
  return logins;
}

}  // namespace program
