#include "commands/keys.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <cctype>
#include <cerrno>

#include "admin.pb.h"
#include "commands/waiting.h"
#include "output/table.h"
#include "sheepfold/base/text.h"
#include "sheepfold/base/units.h"
#include "sheepfold/io/descriptor.h"
#include "sheepfold/io/nvme_names.h"
#include "words.h"

namespace sheepfold::collie {
namespace {

namespace pb = admin::pb;

constexpr Parameter kFile{Parameter::Kind::required, "FILE", "Where to put it; must not exist yet"};
constexpr Parameter kClient{Parameter::Kind::option, "--client",
                            "Make a key for the NBD client of this name instead (see sheep --nbd-psk)",
                            "NAME"};
constexpr Parameter kNextKey{Parameter::Kind::required, "FILE",
                             "The new key; made if the file does not exist"};
constexpr Parameter kShutOut{Parameter::Kind::flag, "-f,--force",
                             "Go on although absent nodes will need the new key to join"};
constexpr Parameter kClientName{Parameter::Kind::required, "NAME", "The client's name"};
constexpr Parameter kPatterns{Parameter::Kind::repeatable, "--vdi",
                              "Only these VDIs, such as 'web-*'; may repeat (default: all)", "PATTERN"};
constexpr Parameter kReadOnly{Parameter::Kind::flag, "--read-only", "It may change nothing"};
constexpr Parameter kAdmin{Parameter::Kind::flag, "--admin",
                           "It may manage those VDIs and, without --vdi, the cluster"};
constexpr Parameter kHostNqn{Parameter::Kind::option, "--host-nqn",
                             "Let this NVMe host connect as the client, and print its secrets", "NQN"};

Result<> create_private_file(const std::string& path, std::string_view text) {
    const std::string action = "cannot write " + quoted_text(path);
    const Descriptor file(::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR));
    if (!file && errno == EEXIST) {
        return fail(Code::exists, "{} exists, and may be a key in use; name another file, or remove it first",
                    quoted_text(path));
    }
    if (!file) return fail_errno(errno, action);
    errno = ENOSPC;  // A short write sets none.
    if (::write(file.get(), text.data(), text.size()) == std::ssize(text) && fsync(file.get()) == 0)
        return {};
    const int error = errno;
    ::unlink(path.c_str());
    return fail_errno(error, action);
}

/// The cluster's key has no name.
Result<Key> make_key_file(const std::string& path, const std::string& client) {
    auto key = Key::generate();
    if (!key) return key;
    if (const auto made = create_private_file(path, (client.empty() ? "" : client + ':') + key->hex() + '\n');
        !made)
        return pass_on(made);
    return key;
}

Json client_json(const pb::Client& client) {
    return Json()
        .set("name", client.name())
        .set("vdis", Json::array_of(client.patterns()))
        .set("read_only", client.read_only())
        .set("admin", client.admin())
        .set("host_nqn", client.host_nqn());
}

Result<Report> keygen(Session& /*session*/, const Arguments& arguments) {
    if (const auto named = check_client_name(arguments.text(kClient)); arguments.has(kClient) && !named)
        return fail(Code::invalid, "--client: {}", named.error().message);
    const std::string path = arguments.text(kFile);
    if (const auto key = make_key_file(path, arguments.text(kClient)); !key) return pass_on(key);
    return Report{.json = Json().set("file", path)};
}

/// Under the names of nvme-cli's options.
void add_nvme_secrets(const Key& key, Report& report) {
    const std::string host = nvme_secret(key, NvmeRole::host);
    const std::string controller = nvme_secret(key, NvmeRole::controller);
    report.text = fmt::format("dhchap-secret {}\ndhchap-ctrl-secret {}\n", host, controller);
    if (report.json) report.json->set("dhchap_secret", host).set("dhchap_ctrl_secret", controller);
}

/// The file comes first, so that no key is ever in force that nobody has.
Result<Report> add_client(Session& session, const Arguments& arguments) {
    pb::Client client;
    client.set_name(arguments.text(kClientName));
    if (const auto named = check_client_name(client.name()); !named)
        return fail(Code::invalid, "NAME: {}", named.error().message);
    for (const std::string& pattern : arguments.texts(kPatterns)) client.add_patterns(pattern);
    client.set_read_only(arguments.has(kReadOnly));
    client.set_admin(arguments.has(kAdmin));
    client.set_host_nqn(std::string(trimmed(arguments.text(kHostNqn))));
    if (const auto named = check_host_nqn(client.host_nqn()); arguments.has(kHostNqn) && !named)
        return fail(Code::invalid, "--host-nqn: {}", named.error().message);
    if (const auto serves = session.ask<pb::ClientList>(wire::Method::client_list); !serves)
        return pass_on(serves);
    const std::string path = arguments.text(kFile);
    const auto key = make_key_file(path, client.name());
    if (!key) return pass_on(key);
    client.set_key(key->hex());
    const auto added = session.ask<pb::Nothing>(wire::Method::client_add, wire::to_message(client));
    if (added) {
        Report report{.json = client_json(client).set("file", path)};
        if (arguments.has(kHostNqn)) add_nvme_secrets(*key, report);
        for (const std::string& pattern : client.patterns()) {
            if (pattern.contains(','))
                report.warnings.push_back(
                    fmt::format("{} is one pattern; for several, repeat --vdi", quoted_text(pattern)));
        }
        return report;
    }
    if (is_transient(added.error().code))
        return fail(added.error().code, "{}; {} is of use if 'collie client list' shows the client",
                    added.error().message, quoted_text(path));
    ::unlink(path.c_str());
    return pass_on(added);
}

Result<Report> list_clients(Session& session, const Arguments& arguments) {
    const auto list = session.ask<pb::ClientList>(wire::Method::client_list);
    if (!list) return pass_on(list);
    Table table(arguments.has(kRaw), {{"Name"}, {"Rights"}, {"Creation time"}, {"VDIs"}});
    Json clients = Json::array();
    for (const pb::Client& client : list->clients()) {
        table.add(
            {client.name(),
             fmt::format("{}{}", client.read_only() ? "read" : "read,write", client.admin() ? ",admin" : ""),
             table.time_cell(client.unix_seconds()),
             client.patterns().empty() ? "*" : joined(client.patterns(), ",")});
        clients.append(client_json(client).set("time", client.unix_seconds()));
    }
    return Report{.text = table.text(), .json = Json().set("clients", clients)};
}

Result<Report> remove_client(Session& session, const Arguments& arguments) {
    pb::Client client;
    client.set_name(arguments.text(kClientName));
    if (const auto removed = session.ask<pb::Nothing>(wire::Method::client_remove, wire::to_message(client));
        !removed)
        return pass_on(removed);
    return Report{.json = Json().set("removed", client.name())};
}

Result<Report> rekey(Session& session, const Arguments& arguments) {
    if (const auto serves = session.ask<pb::Settings>(wire::Method::cluster_settings); !serves)
        return pass_on(serves);
    const std::string path = arguments.text(kNextKey);
    auto key = make_key_file(path, "");
    const bool is_made = key.has_value();
    if (!key && key.error().code == Code::exists) key = read_cluster_key(path);
    if (!key) return pass_on(key);
    pb::Rekey request;
    request.set_key(key->hex());
    request.set_force(arguments.has(kShutOut));
    const auto switched = session.ask<pb::Warnings>(wire::Method::cluster_rekey, wire::to_message(request));
    if (!switched && is_transient(switched.error().code)) {
        return fail(switched.error().code,
                    "{}; keep {}, since the cluster goes on to that key if it has got it",
                    switched.error().message, quoted_text(path));
    }
    if (!switched && is_made) ::unlink(path.c_str());
    if (!switched) return pass_on(switched);

    session.use_key(*key);
    request.set_finish(true);
    return poll_until(session.deadline(), [&]() -> Result<Report> {
        const auto settled =
            session.ask<pb::Warnings>(wire::Method::cluster_rekey, wire::to_message(request));
        if (!settled) return pass_on(settled);
        return Report{.text = arguments.has(kRaw)
                                  ? ""
                                  : fmt::format("The cluster's key is now that in {}. Copy it over the "
                                                "--key-file of every sheep and collie\n",
                                                quoted_text(path)),
                      .json = Json().set("file", path),
                      .warnings = {settled->warnings().begin(), settled->warnings().end()}};
    });
}

}  // namespace

Command keygen_command() {
    return {"keygen", "Make a secret for --key-file, readable by you alone", {&kFile, &kClient}, keygen};
}

Command rekey_command() {
    return {"rekey", "Replace the cluster's key, with no outage", {&kNextKey, &kShutOut}, rekey};
}

Family client_family() {
    return {"client",
            "Give hosts and users keys of their own, with fewer rights",
            {
                {"add",
                 "Make a key for a new client, and write it to FILE",
                 {&kClientName, &kFile, &kPatterns, &kReadOnly, &kAdmin, &kHostNqn},
                 add_client},
                {"list", "Show the clients and their rights", {}, list_clients},
                {"remove", "End a client's key, and cut off its connections", {&kClientName}, remove_client},
            }};
}

}  // namespace sheepfold::collie
