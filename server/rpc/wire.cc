#include "server/rpc/wire.h"

#include <google/protobuf/descriptor.h>
#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format.h>
#include <grpcpp/support/proto_buffer_reader.h>

#include <algorithm>
#include <map>

#include "lookback/v1/service.pb.h"
#include "server/engine/launch.h"
#include "server/engine/store.h"
#include "server/status.h"

namespace lookback {
namespace {

constexpr u64 kMostListed = 256;  // columns, predicates, aggregates or steps in one field

using google::protobuf::Descriptor;
using google::protobuf::FieldDescriptor;
using google::protobuf::internal::WireFormat;
using Wire = google::protobuf::internal::WireFormatLite;

absl::Status Malformed(const Descriptor& type) {
  return Invalid("the bytes are not a well-formed %s", type.full_name());
}

class Census {
 public:
  Census(grpc::ByteBuffer& bytes, u64 most_bytes) : reader_(&bytes), most_bytes_(most_bytes) {}

  absl::Status Visit(const Descriptor& type) {
    while (const u32 tag = input_.ReadTag()) {
      const FieldDescriptor* field = type.FindFieldByNumber(Wire::GetTagFieldNumber(tag));
      if (field == nullptr) {
        return absl::UnimplementedError(absl::StrFormat(
            "field %d of %s is unknown to this server, which may be older than the client",
            Wire::GetTagFieldNumber(tag), type.full_name()));
      }
      LOOKBACK_TRY(VisitField(*field, tag));
    }
    return input_.ConsumedEntireMessage() ? absl::OkStatus() : Malformed(type);
  }

 private:
  absl::Status VisitField(const FieldDescriptor& field, u32 tag) {
    const Wire::WireType wire = Wire::GetTagWireType(tag);
    const bool packed = field.is_packable() && wire == Wire::WIRETYPE_LENGTH_DELIMITED;
    if (!packed && wire != WireFormat::WireTypeForFieldType(field.type())) {
      return Invalid("%s has the wrong wire type", field.full_name());
    }
    if (!packed && field.message_type() == nullptr) {
      if (!Wire::SkipField(&input_, tag)) return Malformed(*field.containing_type());
      if (!field.is_repeated()) return absl::OkStatus();
      if (field.type() != FieldDescriptor::TYPE_STRING) return CountEntries(field, 1);
      const bool moves_rows = field.containing_type() == v1::RunRequest::descriptor() ||
                              field.containing_type() == v1::DownloadRequest::descriptor();
      return CountListed(field, moves_rows ? kMostListed : Store::kMostHandles);
    }
    int size = 0;
    if (!input_.ReadVarintSizeAsInt(&size)) return Malformed(*field.containing_type());
    const auto limit = input_.PushLimit(size);
    LOOKBACK_TRY(packed ? VisitList(field) : VisitMessage(field));
    input_.PopLimit(limit);
    return absl::OkStatus();
  }

  absl::Status VisitMessage(const FieldDescriptor& field) {
    constexpr u64 kMostArguments = 4096;
    constexpr int kDeepest = 64;
    const bool is_expression = field.message_type() == v1::Expression::descriptor();
    if (field.is_repeated())
      LOOKBACK_TRY(CountListed(field, is_expression ? kMostArguments : kMostListed));
    depth_ += is_expression ? 1 : 0;
    if (depth_ > kDeepest)
      return Exhausted("expression is more than %d deep, which is the limit; use two steps",
                       kDeepest);
    LOOKBACK_TRY(Visit(*field.message_type()));
    depth_ -= is_expression ? 1 : 0;
    return absl::OkStatus();
  }

  absl::Status CountListed(const FieldDescriptor& field, u64 most) {
    if (++listed_[&field] <= most) return absl::OkStatus();
    return Exhausted("%s has more than %d entries, which is the limit; split the request",
                     field.name(), most);
  }

  absl::Status VisitList(const FieldDescriptor& field) {
    u64 bytes = 0;
    u64 varints = 0;
    const void* data = nullptr;
    for (int size = 0; input_.GetDirectBufferPointer(&data, &size); input_.Skip(size)) {
      const auto* first = static_cast<const u8*>(data);
      varints += std::count_if(first, first + size, [](u8 byte) { return byte < 0x80; });
      bytes += size;
    }
    return CountEntries(field, field.type() == FieldDescriptor::TYPE_DOUBLE ? bytes / 8 : varints);
  }

  absl::Status CountEntries(const FieldDescriptor& field, u64 count) {
    entries_ += count;
    if (entries_ * sizeof(u64) <= most_bytes_) return absl::OkStatus();
    return Exhausted("%s brings the message's lists to %d entries but the limit is %d; use `data`",
                     field.name(), entries_, most_bytes_ / sizeof(u64));
  }

  grpc::ProtoBufferReader reader_;
  google::protobuf::io::CodedInputStream input_{&reader_};
  u64 most_bytes_;
  u64 entries_ = 0;
  int depth_ = 0;  // of expressions
  std::map<const FieldDescriptor*, u64> listed_;
};

}  // namespace

absl::Status Parse(grpc::ByteBuffer bytes, u64 most_bytes, google::protobuf::Message& message) {
  const Descriptor& type = *message.GetDescriptor();
  LOOKBACK_TRY(Census(bytes, most_bytes).Visit(type));
  grpc::ProtoBufferReader reader(&bytes);
  return message.ParseFromZeroCopyStream(&reader) ? absl::OkStatus() : Malformed(type);
}

absl::StatusOr<grpc::ByteBuffer> Serialize(const google::protobuf::Message& message,
                                           u64 most_bytes) {
  const u64 size = message.ByteSizeLong();
  LOOKBACK_TRY(CheckResponseSize(size, most_bytes));
  const grpc::Slice slice(size);
  message.SerializeWithCachedSizesToArray(const_cast<u8*>(slice.begin()));
  return grpc::ByteBuffer(&slice, 1);
}

}  // namespace lookback
