#include "control/catalog/whole.h"

#include "control/catalog/codec.h"
#include "control/catalog/row_codec.h"
#include "control/catalog/rows.h"
#include "sheepfold/wire/frame.h"

namespace sheepfold::catalog {

std::string encode_whole(const Catalog& catalog) {
    pb::Catalog out = header_of(catalog);
    auto attribute = catalog.attributes.begin();
    for (const auto& [id, vdi] : catalog.vdis) {
        pb::Vdi& entry = *out.add_vdis() = to_proto(vdi);
        for (; attribute != catalog.attributes.end() && attribute->first.first == id; ++attribute) {
            pb::Attribute& pair = *entry.add_attributes();
            pair.set_key(attribute->first.second);
            pair.set_value(*attribute->second);
        }
    }
    for (const auto& [id, layer] : catalog.layers.nodes()) *out.add_layers() = to_proto(layer);
    for (const auto& gap : catalog.gaps) *out.add_gaps() = to_proto(*gap);
    for (const auto& [name, client] : catalog.clients) *out.add_clients() = to_proto(*client);
    for (const auto& [number, entry] : catalog.log) *out.add_log() = to_proto(*entry);
    return out.SerializeAsString();
}

Result<Catalog> decode_whole(const std::string& bytes) {
    const auto in = wire::parse<pb::Catalog>(bytes);
    if (!in) return pass_on(in);
    Catalog parts;
    if (auto taken = take_header(*in, parts); !taken) return pass_on(taken);
    const auto malformed = [] { return fail(Code::corrupt, "the catalog is malformed"); };
    for (const pb::Layer& entry : in->layers()) {
        const std::optional<Layer> layer = from_proto(entry);
        if (!layer) return malformed();
        parts.layers.put(*layer);
    }
    for (const pb::Vdi& entry : in->vdis()) {
        const std::optional<Vdi> vdi = from_proto(entry);
        if (!vdi || parts.vdis.contains(vdi->id)) return malformed();
        parts.put(*vdi);
        for (const pb::Attribute& attribute : entry.attributes())
            parts.put({vdi->id, attribute.key()}, std::make_shared<std::string>(attribute.value()));
    }
    for (const pb::Gap& gap : in->gaps()) parts.gaps.push_back(from_proto(gap));
    for (const pb::Client& client : in->clients())
        parts.clients.put(client.name(), std::make_shared<Client>(from_proto(client)));
    for (std::uint64_t number = parts.last_log_entry - in->log().size();
         const pb::LogEntry& entry : in->log())
        parts.log.put(++number, std::make_shared<LogEntry>(from_proto(entry)));
    parts.rows_hash = hash_rows(parts, Catalog());

    // The loader checks that the parts fit together.
    RowLoader loader;
    for_each_row_after(parts, "", [&loader](const std::string& key, const RowValue& value) {
        return loader.put(key, value).has_value();
    });
    return std::move(loader).finish(encode_header(parts));
}

}  // namespace sheepfold::catalog
