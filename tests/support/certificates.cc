#include "tests/support/certificates.h"

#include "tests/support/process.h"

namespace test {
namespace {

constexpr std::string_view script = R"sh(
set -e
key='-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes'
for ca in ca other-ca; do openssl req -x509 $key -subj /CN=$ca -keyout $ca.key -out $ca.pem; done
issue() {
  openssl req $key -subj "/CN=$1" -addext "subjectAltName=$3" -keyout "$1.key" |
    openssl x509 -req -CA "$2.pem" -CAkey "$2.key" -days "$4" -copy_extensions copy -out "$1.pem"
}
here=IP:127.0.0.1,DNS:localhost
issue node ca $here 2
issue renewed ca $here 2
issue expired ca $here 0
issue stranger other-ca $here 2
issue elsewhere ca DNS:elsewhere.invalid 2
openssl req $key -subj /CN=localhost -keyout localhost.key | openssl x509 -req -CA ca.pem -CAkey ca.key -days 2 -out localhost.pem
for issuer in issuer other-issuer; do
  openssl req $key -subj /CN=$issuer -addext basicConstraints=critical,CA:TRUE -keyout $issuer.key |
    openssl x509 -req -CA ca.pem -CAkey ca.key -days 2 -copy_extensions copy -out $issuer.pem
  issue of-$issuer $issuer $here 2
  cat $issuer.pem >> of-$issuer.pem
done
sleep 1  # Newer versions of openssl issue nothing that has expired already.
)sh";

}  // namespace

const Folder& certificates() {
  static const Folder folder;
  static const Process::Result made = run(folder, std::string(script));
  if (made.status != 0) throw std::runtime_error("cannot make certificates: " + made.errors);
  return folder;
}

rpcenv::RpcConf with_certificate(rpcenv::RpcConf conf, const std::string& name) {
  conf.ssl_trusted_certificates = certificates() / "ca.pem";
  if (name.empty()) return conf;
  conf.ssl_cert_chain = certificates() / (name + ".pem");
  conf.ssl_private_key = certificates() / (name + ".key");
  return conf;
}

}  // namespace test
