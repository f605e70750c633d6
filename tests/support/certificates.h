#pragma once

#include <string>

#include <rpcenv/rpc_conf.h>

#include "tests/support/folder.h"

namespace test {

/// Made once, with the openssl program: the authorities `ca` and `other-ca`, and NAME.pem with NAME.key for `node`,
/// `renewed`, `expired`, `stranger` (from the other authority), `elsewhere` (for another host) and `localhost` (with no
/// subjectAltName). `ca` has also signed the authorities `issuer` and `other-issuer`, which have signed `of-issuer` and
/// `of-other-issuer`.
const Folder& certificates();

/// `conf`, trusting `ca` and showing the certificate `name`, unless that is empty.
rpcenv::RpcConf with_certificate(rpcenv::RpcConf conf, const std::string& name);

}  // namespace test
