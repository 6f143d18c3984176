#include "tests/fuzz/parsers.hpp"

#include "common/data/conform.hpp"
#include "common/data/drift.hpp"
#include "common/data/fit_schema.hpp"
#include "common/data/hold_out.hpp"
#include "common/formats/cifar.hpp"
#include "common/formats/idx.hpp"
#include "common/formats/npz.hpp"
#include "common/formats/other_formats.hpp"
#include "common/formats/picture.hpp"
#include "common/formats/schema_metadata.hpp"
#include "common/formats/table.hpp"
#include "common/workflow/checkpoint.hpp"
#include "common/workflow/model_choice.hpp"

namespace nnladder::test {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view kTypedTable =
    "when,day,time,code,town,a,label\n2020-01-05T10:00:00.5+01:00,13/01/20,1 days 02:00:00,007,Zürich,1.5,x\n"
    "\"Mon, 2 Aug 2021 1:05 PM\",02/11/21,13:45,010,NA,inf,y\n,,,,,2,x\n";

Bytes bytes_of(std::string_view text) { return {text.begin(), text.end()}; }

void use(const Array& array) {
  Dataset data = features_of(array);
  attach_targets(data, array, {}, ExtraColumns::kIgnore);
}

void parse_checkpoint(const Bytes& bytes) {
  const WeightsFile file(bytes, "file");
  file.outputs();
  const Schema schema = file.schema().value_or(Schema());
  for (const auto& [member, share] : file.members()) {
    const Model model = model_for("", &member, schema, 1);
    state_of(member, model);
    best_epoch_of(member, model);
    membership_of(member);
  }
  // Whatever preprocessor passes for sound can be applied.
  Dataset row = copy_features({.floats = std::vector<float>(schema.raw_shape().size()).data()},
                              schema.raw_shape(), 0, 1);
  Notes notes;
  take_model_columns(row, schema, notes);
  note_drift(row, schema, notes);
  conform(row, schema);
}

void parse_table(const Bytes& bytes) {
  Notes notes;
  refuse_other_formats(as_text(bytes), "file");
  Dataset data = read_table(bytes, "file", {}, notes);
  if (data.count > 1) hold_out(data, 1, HoldOutRule::kCopiesTogether, notes);
  // What was fitted to a file survives saving, and then reads that file.
  const Schema schema = parse_schema(metadata_of(fit_schema(data, true, notes)));
  conform(data, schema);
  Dataset again = read_table(bytes, "file", ReadOptions().matching(schema), notes);
  note_drift(again, schema, notes);
  conform(again, schema);
}

// Any other file is to be predicted by a model of the example.
void parse_new_rows(const Bytes& bytes) {
  Notes notes;
  static const Schema kSchema = fit_schema(read_table(bytes_of(kTypedTable), "file", {}, notes), true, notes);
  ReadOptions options = ReadOptions().matching(kSchema);
  options.needs_targets = false;
  Dataset data = read_table(bytes, "file", options, notes);
  take_model_columns(data, kSchema, notes);
  note_drift(data, kSchema, notes);
  conform(data, kSchema);
}

void parse_records(const Bytes& bytes) {
  Dataset data;
  parse_cifar(bytes, "file", data);
}

}  // namespace

std::vector<Parser> parsers() {
  return {
      {"idx", [](const Bytes& bytes) { use(parse_idx(bytes, "file")); },
       bytes_of("\0\0\x0b\2\0\0\0\2\0\0\0\2abcdefgh"sv)},
      {"npy", [](const Bytes& bytes) { use(parse_npy(bytes, "file")); },
       bytes_of(
           "\x93NUMPY\1\0\x39\0{'descr': '<i2', 'fortran_order': True, 'shape': (2, 3)}\nabcdefghijkl"sv)},
      {"cifar", parse_records, Bytes(3073, 7)},
      {"csv", parse_table,
       bytes_of("Title\r\nid;a;\"b \"\"c\";label\r\n1;0,5;-2;x\r\n\r\n2;1e3;\"4\";\"y\nz\"\r\n")},
      {"kinds", parse_table, bytes_of(kTypedTable)},
      {"predict", parse_new_rows, bytes_of(kTypedTable)},
      {"exif", [](const Bytes& bytes) { exif_orientation(bytes); },
       bytes_of("MM\0*\0\0\0\x08\0\1\1\x12\0\3\0\0\0\1\0\6\0\0"sv)},
      {"model", [](const Bytes& bytes) { parse_model(as_text(bytes), {3, 9, 9}); },
       bytes_of("conv4k3s2p1,relu,pool2,dense3,softmax")},
      {"checkpoint", parse_checkpoint, read_file("tests/fixtures/format-1-checkpoint.safetensors")},
      {"preprocessor", parse_checkpoint, read_file("tests/fixtures/format-2-checkpoint.safetensors")},
      {"summaries", parse_checkpoint, read_file("tests/fixtures/format-4-checkpoint.safetensors")},
      {"members", parse_checkpoint, read_file("tests/fixtures/format-4-members-checkpoint.safetensors")},
  };
}

}  // namespace nnladder::test
