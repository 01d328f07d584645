#include "kernels/operator_call.hpp"

#include <climits>

#include "base/errors.hpp"
#include "base/text.hpp"
#include "tensor/elements.hpp"

namespace shapelane::kernels {
namespace {

constexpr auto float16 = ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT16;
constexpr auto float32 = ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT;
constexpr auto float64 = ONNX_TENSOR_ELEMENT_DATA_TYPE_DOUBLE;
constexpr auto int32 = ONNX_TENSOR_ELEMENT_DATA_TYPE_INT32;
constexpr auto int64 = ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64;
constexpr auto any_type = ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED;

template <class Value>
Value attribute_or(const Ort::ConstKernelInfo& node, const char* name, Value value) {
  OrtStatus* status = nullptr;
  if constexpr (std::is_same_v<Value, float>) {
    status = Ort::GetApi().KernelInfoGetAttribute_float(node, name, &value);
  } else {
    auto number = static_cast<std::int64_t>(value);
    status = Ort::GetApi().KernelInfoGetAttribute_int64(node, name, &number);
    value = static_cast<Value>(number);
  }
  // The only failure is that the node has no such attribute.
  const Ort::Status ignored(status);
  return value;
}

void require_fit(bool holds, std::string_view what) {
  if (!holds) {
    fail(ErrorCode::failed, fmt::format("a fused operator cannot take the shape of its {}", what));
  }
}

/// One input of a node. `data` is null if the input is left out.
struct Operand {
  Operand(const OperatorCall& call, std::size_t index) {
    if (const Ort::ConstValue value =
            index < call.context.GetInputCount() ? call.context.GetInput(index) : Ort::ConstValue();
        value != nullptr) {
      const Ort::TensorTypeAndShapeInfo info = value.GetTensorTypeAndShapeInfo();
      data = value.GetTensorRawData();
      type = info.GetElementType();
      shape = info.GetShape();
    }
  }

  /// The size of the last axis.
  int columns() const { return shape.empty() ? 1 : static_cast<int>(shape.back()); }
  /// The other axes.
  Shape leading() const { return {shape.begin(), shape.end() - (shape.empty() ? 0 : 1)}; }
  int rows() const { return count_of(leading()); }

  static int count_of(const Shape& axes) {
    const std::size_t count = element_count(axes);
    require_fit(count <= INT_MAX / 2, "input, which has too many rows");
    return static_cast<int>(count);
  }

  /// The elements, of which there must be `count` unless the input is left out.
  template <class Element>
  const Element* values(std::int64_t count, std::string_view what) const {
    require_fit(data == nullptr || std::cmp_equal(element_count(shape), count), what);
    return static_cast<const Element*>(data);
  }

  Indices indices(int count) const {
    require_fit(data == nullptr || type == int32 || type == int64, "indices");
    return type == int32 ? Indices{values<int>(count, "indices"), nullptr}
                         : Indices{nullptr, values<long long>(count, "indices")};
  }

  const void* data{};
  ONNXTensorElementDataType type{};
  Shape shape;
};

template <class Element>
Element* allocate_output(const OperatorCall& call, std::size_t index, Shape rows, int columns) {
  rows.push_back(columns);
  return static_cast<Element*>(call.context.GetOutput(index, rows).GetTensorMutableRawData());
}

template <class Arguments>
void run_unless_empty(const OperatorCall& call, int rows, const Arguments& arguments) {
  if (rows > 0) {
    call.kernels.run(arguments, call.stream);
  }
}

Product read_product(const OperatorCall& call, const Operand& x) {
  const Operand weight(call, 1);
  const Operand residual(call, 3);
  Product product{.x = static_cast<const Half*>(x.data),
                  .weight = static_cast<const Half*>(weight.data),
                  .bias = Operand(call, 2).values<float>(weight.rows(), "bias"),
                  .half_residual = nullptr,
                  .float_residual = nullptr,
                  .rows = x.rows(),
                  .columns = weight.rows(),
                  .depth = weight.columns()};
  require_fit(x.columns() == product.depth && product.depth % fused::channel_multiple == 0 &&
                  product.columns % fused::channel_multiple == 0,
              "weight");
  const std::int64_t count = std::int64_t{product.rows} * product.columns;
  if (residual.type == float16) {
    product.half_residual = residual.values<Half>(count, "residual");
  } else {
    require_fit(residual.data == nullptr || residual.type == float32, "residual");
    product.float_residual = residual.values<float>(count, "residual");
  }
  return product;
}

/// `first` is the index of the scale among the inputs.
Normalization read_norm(const OperatorCall& call, std::size_t first, const Shape& rows,
                        int channels) {
  const float* const scale = Operand(call, first).values<float>(channels, "scale");
  require_fit(scale != nullptr && channels % fused::channel_multiple == 0 &&
                  channels <= fused::max_norm_channels,
              "scale");
  return {scale,
          Operand(call, first + 1).values<float>(channels, "shift"),
          call.attributes.epsilon,
          call.attributes.is_rms,
          call.attributes.wide,
          allocate_output<Half>(call, 0, rows, channels),
          allocate_output<float>(call, 1, rows, channels)};
}

Heads read_heads(const OperatorCall& call, const Operand& qkv) {
  const int heads = call.attributes.heads;
  const int kv_heads = call.attributes.kv_heads;
  require_fit(qkv.shape.size() >= 2 && heads > 0 && kv_heads > 0 && heads % kv_heads == 0 &&
                  qkv.columns() % ((heads + 2 * kv_heads) * fused::channel_multiple) == 0 &&
                  qkv.columns() / (heads + 2 * kv_heads) <= fused::max_head_size,
              "heads");
  return {static_cast<const Half*>(qkv.data),
          qkv.rows(),
          static_cast<int>(qkv.leading().back()),
          heads,
          kv_heads,
          qkv.columns() / (heads + 2 * kv_heads)};
}

void run_linear(const OperatorCall& call) {
  const Operand x(call, 0);
  const Product product = read_product(call, x);
  const int columns = product.columns / (call.attributes.is_gated ? 2 : 1);
  run_unless_empty(call, product.rows,
                   LinearArguments{product, call.attributes.activation, call.attributes.is_gated,
                                   allocate_output<Half>(call, 0, x.leading(), columns)});
}

void run_linear_sum(const OperatorCall& call) {
  const Operand x(call, 0);
  const Product product = read_product(call, x);
  run_unless_empty(
      call, product.rows,
      LinearSumArguments{product, allocate_output<float>(call, 0, x.leading(), product.columns)});
}

void run_linear_norm(const OperatorCall& call) {
  const Operand x(call, 0);
  const Product product = read_product(call, x);
  run_unless_empty(call, product.rows,
                   LinearNormArguments{product, read_norm(call, 4, x.leading(), product.columns)});
}

void run_norm(const OperatorCall& call) {
  const int channels = Operand(call, 0).columns();
  const Operand x(call, 2);
  const Shape axes = x.shape.empty() ? Operand(call, 4).shape : x.leading();
  const int rows = Operand::count_of(axes);
  NormArguments arguments{x.values<float>(std::int64_t{rows} * channels, "input"),
                          {},
                          read_norm(call, 0, axes, channels),
                          rows,
                          channels};
  for (std::size_t input = 3; NormArguments::Embedding & embedding : arguments.embeddings) {
    const Operand table(call, input++);
    const Operand indices(call, input++);
    require_fit(table.data == nullptr || indices.data != nullptr || rows == 0, "indices");
    embedding = {table.values<float>(std::int64_t{table.rows()} * channels, "table"),
                 indices.indices(rows), table.rows()};
  }
  run_unless_empty(call, rows, arguments);
}

CacheColumns read_cache(const OperatorCall& call, std::size_t index, const Heads& heads) {
  const Operand cache(call, index);
  const int column = call.attributes.column;
  require_fit(cache.data != nullptr && cache.columns() % fused::channel_multiple == 0 &&
                  column >= 0 && column % fused::channel_multiple == 0 &&
                  column + 2 * heads.kv_heads * heads.head_size <= cache.columns(),
              "cache");
  return {const_cast<Half*>(static_cast<const Half*>(cache.data)) + column, cache.columns()};
}

void run_rotary(const OperatorCall& call) {
  const Operand qkv(call, 0);
  const Operand cos(call, 1);
  const Heads heads = read_heads(call, qkv);
  const int pairs = cos.data != nullptr ? cos.columns() : 0;
  const int* const entries = Operand(call, 5).values<int>(heads.rows, "entries");
  require_fit(2 * pairs <= heads.head_size, "angles");
  run_unless_empty(
      call, heads.rows,
      RotaryArguments{heads, static_cast<const float*>(cos.data),
                      Operand(call, 2).values<float>(Operand::count_of(cos.shape), "angles"),
                      Operand(call, 3).indices(heads.rows), cos.rows(), pairs,
                      call.attributes.is_interleaved,
                      allocate_output<Half>(call, 0, qkv.leading(), qkv.columns()),
                      entries != nullptr ? read_cache(call, 4, heads) : CacheColumns(), entries});
}

void run_cached_attention(const OperatorCall& call) {
  const Operand queries(call, 0);
  const Operand pages(call, 2);
  const Operand bias(call, 5);
  const Attributes& given = call.attributes;
  const Heads heads{static_cast<const Half*>(queries.data),
                    queries.rows(),
                    1,
                    given.heads,
                    given.kv_heads,
                    given.head_size};
  require_fit(given.kv_heads > 0 && given.heads % given.kv_heads == 0 && given.head_size > 0 &&
                  given.head_size % fused::channel_multiple == 0 &&
                  given.head_size <= fused::max_head_size &&
                  given.heads * given.head_size <= queries.columns(),
              "heads");
  require_fit(bias.data == nullptr || bias.rows() == given.heads, "distance bias");
  run_unless_empty(
      call, heads.rows,
      CachedAttentionArguments{
          heads, queries.columns(), read_cache(call, 1, heads), static_cast<const int*>(pages.data),
          pages.columns(), Operand(call, 3).values<int>(heads.rows, "slots"),
          Operand(call, 4).values<int>(heads.rows, "last keys"),
          static_cast<const float*>(bias.data), bias.columns(), given.scale,
          allocate_output<Half>(call, 0, queries.leading(), given.heads * given.head_size)});
}

void run_sample(const OperatorCall& call) {
  const Operand logits(call, 0);
  const std::int64_t rows = logits.rows();
  const int vocabulary = call.attributes.vocabulary;
  require_fit(vocabulary > 0 && vocabulary <= logits.columns(), "logits");
  run_unless_empty(
      call, logits.rows(),
      SampleArguments{
          static_cast<const float*>(logits.data), logits.columns(),
          Operand(call, 1).values<double>(3 * rows, "sampling"),
          Operand(call, 2).values<long long>(2 * rows, "seeds"),
          Operand(call, 3).values<int>((vocabulary + 31) / 32 * rows, "suppressed tokens"),
          logits.rows(), vocabulary, allocate_output<int>(call, 0, {}, logits.rows())});
}

void run_attention(const OperatorCall& call) {
  const Operand qkv(call, 0);
  const Operand bias(call, 4);
  const Heads heads = read_heads(call, qkv);
  const AttentionArguments arguments{
      heads,
      Operand(call, 1).values<int>(heads.rows, "starts"),
      Operand(call, 2).values<int>(heads.rows, "ends"),
      Operand(call, 3).values<long long>(heads.rows, "key mask"),
      static_cast<const float*>(bias.data),
      bias.rows() == 1 ? 0 : bias.columns(),
      bias.columns() / 2,
      call.attributes.scale,
      allocate_output<Half>(call, 0, qkv.leading(), heads.query_heads * heads.head_size)};
  const bool is_ragged = arguments.starts != nullptr;
  require_fit(is_ragged == (arguments.ends != nullptr), "ends");
  require_fit(bias.data == nullptr || ((bias.rows() == 1 || bias.rows() == heads.query_heads) &&
                                       (is_ragged || heads.length <= arguments.max_distance + 1)),
              "distance bias");
  run_unless_empty(call, heads.rows, arguments);
}

void run_reduce_sequences(const OperatorCall& call) {
  const Operand x(call, 0);
  const Operand first_tokens(call, 1);
  const int slots = Operand::count_of(first_tokens.shape);
  run_unless_empty(
      call, slots,
      ReduceArguments{static_cast<const float*>(x.data), static_cast<const int*>(first_tokens.data),
                      Operand(call, 2).values<int>(slots, "last tokens"), slots, x.columns(),
                      call.attributes.reduction,
                      allocate_output<float>(call, 0, {slots}, x.columns())});
}

}  // namespace

Attributes::Attributes(const Ort::ConstKernelInfo& node)
    : activation(attribute_or(node, "activation", fused::Activation::none)),
      is_gated(attribute_or(node, "gated", false)),
      epsilon(attribute_or(node, "epsilon", 0.0F)),
      is_rms(attribute_or(node, "rms", false)),
      wide(attribute_or(node, "wide", fused::WideOutput::unused)),
      heads(attribute_or(node, "heads", 0)),
      kv_heads(attribute_or(node, "kv_heads", heads)),
      is_interleaved(attribute_or(node, "interleaved", false)),
      scale(attribute_or(node, "scale", 1.0F)),
      head_size(attribute_or(node, "head_size", 0)),
      column(attribute_or(node, "column", 0)),
      vocabulary(attribute_or(node, "vocabulary", 0)),
      reduction(attribute_or(node, "reduction", fused::SequenceReduction::sum)) {}

std::span<const OperatorSchema> operator_schemas() {
  static const std::vector<OperatorSchema> schemas = {
      {fused::linear, {float16, float16, float32}, 2, {float16}, run_linear},
      {fused::linear_sum, {float16, float16, float32, any_type}, 2, {float32}, run_linear_sum},
      {fused::linear_norm,
       {float16, float16, float32, any_type, float32, float32},
       2,
       {float16, float32},
       run_linear_norm},
      {fused::norm,
       {float32, float32, float32, float32, any_type, float32, any_type, float32, any_type},
       1,
       {float16, float32},
       run_norm},
      {fused::rotary, {float16, float32, float32, any_type}, 3, {float16}, run_rotary},
      {fused::attention, {float16, int32, int32, int64, float32}, 1, {float16}, run_attention},
      {fused::cache_append,
       {float16, float32, float32, int32, float16, int32},
       1,
       {float16},
       run_rotary},
      {fused::cached_attention,
       {float16, float16, int32, int32, int32, float32},
       5,
       {float16},
       run_cached_attention},
      {fused::sample, {float32, float64, int64, int32}, 4, {int32}, run_sample},
      {fused::reduce_sequences, {float32, int32, int32}, 3, {float32}, run_reduce_sequences},
  };
  return schemas;
}

}  // namespace shapelane::kernels
