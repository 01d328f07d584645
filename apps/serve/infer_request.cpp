#include "serve/infer_request.hpp"

#include <algorithm>
#include <cmath>

#include "base/errors.hpp"
#include "base/text.hpp"
#include "serve/binary_tensor.hpp"
#include "serve/json_fields.hpp"
#include "serve/limits.hpp"
#include "serve/request_json.hpp"
#include "tensor/elements.hpp"
#include "tensor/numeric.hpp"

namespace shapelane::serve {
namespace {

using namespace json_fields;

constexpr std::string_view json_length_header = "inference-header-content-length";

/// The `parameters` object of a request, an input or an output. Unknown parameters are ignored, but
/// those of Triton's that would change the answer are refused.
class Parameters {
 public:
  explicit Parameters(const Value& owner) {
    if (const Value* const all = find(owner, "parameters")) {
      all_ = &as_object(*all, "'parameters'");
    }
    for (const char* key : {"classification", "shared_memory_region"}) {
      if (in_use(key) != nullptr) {
        refuse("this server does not support the parameter '{}'", key);
      }
    }
  }

  bool flag(std::string_view key, bool otherwise) const {
    const Value* const value = get(key);
    return value == nullptr ? otherwise : as_flag(*value, quote(key));
  }

  std::optional<std::int64_t> count(std::string_view key) const {
    const Value* const value = get(key);
    return value == nullptr ? std::nullopt : std::optional(as_count(*value, quote(key)));
  }

  std::uint64_t priority() const {
    const Value* const value = get("priority");
    return value == nullptr ? 0 : as_priority(*value, "'priority'");
  }

  std::optional<SequenceStep> sequence_step() const {
    const Value* const id = in_use("sequence_id");
    if (id == nullptr) {
      return std::nullopt;
    }
    if (!id->is_string() && !id->is_number_unsigned()) {
      refuse("'sequence_id' must be text, or a whole number from 1 to 2^64 - 1");
    }
    // `quote` escapes some characters, and so could give two ids one name.
    return SequenceStep{id->is_string() ? fmt::format("'{}'", as_name(*id, "'sequence_id'"))
                                        : std::to_string(id->get<std::uint64_t>()),
                        flag("sequence_start", false), flag("sequence_end", false)};
  }

 private:
  /// In Triton, 0 and an empty string mean that a parameter is not in use.
  const Value* in_use(std::string_view key) const {
    const Value* const value = get(key);
    return value == nullptr || *value == 0 || *value == Value("") ? nullptr : value;
  }

  const Value* get(std::string_view key) const {
    return all_ == nullptr ? nullptr : find(*all_, key);
  }

  const Value* all_{};
};

/// The innermost arrays of a tensor's data, in order.
using Rows = std::vector<const Array*>;

void gather_rows(const Value& data, const Shape& shape, std::size_t axis, Rows& rows) {
  if (!data.is_array() || std::cmp_not_equal(data.size(), shape[axis])) {
    refuse("'data' is not nested as the shape {} is, on axis {}", describe(shape), axis);
  }
  if (axis + 1 == shape.size()) {
    return rows.push_back(&data.get_ref<const Array&>());
  }
  for (const Value& part : data) {
    gather_rows(part, shape, axis + 1, rows);
  }
}

Rows rows_of(const Value& data, const Shape& shape) {
  const Array& outer = as_array(data, "'data'");
  Rows rows;
  if (!shape.empty() && !outer.empty() && outer.front().is_array()) {
    gather_rows(data, shape, 0, rows);
  } else if (outer.size() == element_count(shape)) {
    rows.push_back(&outer);
  } else {
    refuse("the shape {} holds {} values, but 'data' has {}", describe(shape), element_count(shape),
           outer.size());
  }
  return rows;
}

/// Each overload returns false if the value is of the wrong kind, or does not fit.
bool read_element(const Value& value, std::string& text) {
  if (value.is_string()) {
    value.get_to(text);
  }
  return value.is_string();
}

bool read_element(const Value& value, double& number) {
  number = value.is_number() ? value.get<double>() : 0;
  return value.is_number();
}

template <class Integer>
bool read_element(const Value& value, Integer& number) {
  if (value.is_number_float()) {
    // Accept `2.0`, but not a number so large that parsing it as a double may have rounded it.
    const auto real = value.get<double>();
    return std::abs(real) < 0x1p53 && real == std::trunc(real) &&
           read_element(Value(static_cast<std::int64_t>(real)), number);
  }
  const std::optional<Integer> integer = integer_in<Integer>(value);
  number = integer.value_or(0);
  return integer.has_value();
}

bool read_element(const Value& value, bool& flag) {
  const std::int64_t number = value.is_boolean() ? static_cast<std::int64_t>(value.get<bool>())
                                                 : integer_in<std::int64_t>(value).value_or(-1);
  flag = number == 1;
  return number == 0 || number == 1;
}

/// Reads the elements as `Wide`, and converts them to `type`. `convert` names any element that does
/// not fit.
template <class Wide>
Tensor read_rows(const Rows& rows, DataType type, const Shape& shape) {
  Tensor tensor = uninitialized(data_type_of<Wide>(), shape);
  const std::span<Wide> elements = tensor.values<Wide>();
  std::size_t index = 0;
  for (const Array* const row : rows) {
    for (const Value& value : *row) {
      if (!read_element(value, elements[index])) {
        refuse("element {} is no {} value", index, datatype_name(type));
      }
      ++index;
    }
  }
  return tensor.type() == type ? tensor : convert(tensor, type);
}

Tensor read_json_tensor(const Value& data, DataType type, const Shape& shape) {
  const Rows rows = rows_of(data, shape);
  switch (type) {
    case DataType::string:
      return read_rows<std::string>(rows, type, shape);
    case DataType::boolean:
      return read_rows<bool>(rows, type, shape);
    case DataType::uint64:
      return read_rows<std::uint64_t>(rows, type, shape);
    default:
      return is_float(type) ? read_rows<double>(rows, type, shape)
                            : read_rows<std::int64_t>(rows, type, shape);
  }
}

Shape read_shape(const Value& input) {
  const Array& sizes = as_array(need(input, "shape"), "'shape'");
  limits::require(ErrorCode::bad_input, "'shape'", sizes.size(), "axes", limits::rank);
  Shape shape;
  for (const Value& size : sizes) {
    shape.push_back(as_count(size, "each size in 'shape'"));
  }
  return shape;
}

/// Reads one input. If the input is binary, its bytes are removed from the front of `binary`.
Tensor read_tensor(const Value& input, DataType type, std::string_view& binary) {
  if (const std::string_view given = as_name(need(input, "datatype"), "'datatype'");
      given != datatype_name(type)) {
    refuse("'datatype' is {}, but the model takes {}", quote(given), datatype_name(type));
  }
  const Shape shape = read_shape(input);
  const std::optional<std::int64_t> stated = Parameters(input).count("binary_data_size");
  if (!stated) {
    return read_json_tensor(need(input, "data"), type, shape);
  }
  if (find(input, "data") != nullptr) {
    refuse("it has both 'data' and 'binary_data_size'");
  }
  if (std::cmp_greater(*stated, binary.size())) {
    refuse(
        "'binary_data_size' is {}, but {} bytes are left after the JSON, whose length "
        "Inference-Header-Content-Length gives",
        *stated, binary.size());
  }
  const auto size = static_cast<std::size_t>(*stated);
  return read_binary_tensor(std::exchange(binary, binary.substr(size)).substr(0, size), type,
                            shape);
}

const TensorInfo& look_up(const Value& entry, const std::vector<TensorInfo>& known,
                          std::string_view role) {
  const std::string_view name = prefix_errors(
      fmt::format("an {}", role), [&] { return as_name(need(entry, "name"), "'name'"); });
  const auto found = std::ranges::find(known, name, &TensorInfo::name);
  if (found == known.end()) {
    fail(ErrorCode::bad_input, fmt::format("the model has no {} {}", role, quote(name)),
         suggest(name, names_of(known)));
  }
  return *found;
}

Tensors read_inputs(const Value& root, const Signature& signature, std::string_view binary) {
  Tensors inputs;
  for (const Value& each : as_array(need(root, "inputs"), "'inputs'")) {
    const Value& input = as_object(each, "each input");
    const TensorInfo& info = look_up(input, signature.inputs, "input");
    if (inputs.contains(info.name)) {
      refuse("input {} is given twice", quote(info.name));
    }
    inputs[info.name] = prefix_errors("input " + quote(info.name),
                                      [&] { return read_tensor(input, info.type, binary); });
  }
  if (!binary.empty()) {
    refuse("the body ends in {} bytes that no input's 'binary_data_size' claims", binary.size());
  }
  return inputs;
}

ResponseOptions read_response_options(const Value& root, const Signature& signature, bool binary,
                                      bool is_step) {
  ResponseOptions response_options;
  if (const Value* const id = find(root, "id")) {
    response_options.id = as_name(*id, "'id'");
  }
  if (const Value* const listed = find(root, "outputs")) {
    for (const Value& each : as_array(*listed, "'outputs'")) {
      const Value& output = as_object(each, "each output");
      const std::string& name = look_up(output, signature.outputs, "output").name;
      if (std::ranges::count(response_options.outputs, name, &ResponseOptions::Output::name) > 0) {
        refuse("output {} is asked for twice", quote(name));
      }
      response_options.outputs.push_back({name, Parameters(output).flag("binary_data", binary)});
    }
  }
  if (response_options.outputs.empty()) {
    for (const TensorInfo& output : signature.outputs) {
      if (!is_step || std::ranges::count(signature.state_outputs, output.name) == 0) {
        response_options.outputs.push_back({output.name, binary});
      }
    }
  }
  return response_options;
}

/// Triton's raw binary request has no JSON. It asks for every output, as binary data.
InferRequest read_raw_request(std::string_view body, const Signature& signature) {
  std::vector<TensorInfo> required = signature.inputs;
  std::erase_if(required, [](const TensorInfo& input) { return input.optional; });
  if (required.size() != 1) {
    refuse("the model needs {} inputs", required.size());
  }
  InferRequest result;
  result.inputs[required.front().name] =
      prefix_errors("input " + quote(required.front().name),
                    [&] { return read_raw_tensor(body, required.front()); });
  result.response_options = read_response_options(Value::object(), signature, true, false);
  return result;
}

/// A request outside a sequence has no state, so it must give the state's inputs itself.
void check_sequence(const InferRequest& request, const Parameters& parameters,
                    const Signature& signature) {
  if (request.sequence && signature.state_inputs.empty()) {
    refuse("model {} does not support the parameter 'sequence_id', as it is served without --state",
           quote(signature.name));
  }
  if (request.sequence || signature.state_inputs.empty()) {
    return;
  }
  if (parameters.flag("sequence_start", false) || parameters.flag("sequence_end", false)) {
    refuse("'sequence_start' and 'sequence_end' need a 'sequence_id' that is not 0 or empty");
  }
  for (const std::string& input : signature.state_inputs) {
    if (!request.inputs.contains(input)) {
      refuse("model {} has state, so a request needs either a 'sequence_id' or the input {}",
             quote(signature.name), quote(input));
    }
  }
}

std::size_t json_length(const Request& request) {
  const auto header = request.header(json_length_header);
  const std::int64_t length = header ? parse_integer(*header).value_or(0) : 0;
  if (header && (length <= 0 || std::cmp_greater(length, request.body.size()))) {
    refuse(
        "Inference-Header-Content-Length is {}, but must be the length of the JSON that starts "
        "the body of {} bytes",
        quote(*header), request.body.size());
  }
  return header ? static_cast<std::size_t>(length) : request.body.size();
}

}  // namespace

InferRequest read_infer_request(const Request& request, const Signature& signature) {
  const std::string_view body = request.body;
  if (parse_integer(request.header(json_length_header).value_or("")) == 0) {
    return prefix_errors("Inference-Header-Content-Length is 0, so the body is one raw tensor",
                         [&] { return read_raw_request(body, signature); });
  }
  const std::size_t length = json_length(request);
  const Value document = parse_request_json(body.substr(0, length));
  const Value& root = as_object(document, "the request");
  const Parameters parameters(root);
  const std::optional<SequenceStep> step = parameters.sequence_step();
  InferRequest result{
      .inputs = read_inputs(root, signature, body.substr(length)),
      .response_options = read_response_options(
          root, signature, parameters.flag("binary_data_output", false), step.has_value())};
  result.priority = parameters.priority();
  result.sequence = step;
  check_sequence(result, parameters, signature);
  // As in Triton, 0 means no timeout. A timeout that would overflow the clock is ignored too.
  if (const std::chrono::microseconds timeout(parameters.count("timeout").value_or(0));
      timeout.count() > 0 && timeout < std::chrono::years(100)) {
    result.timeout = timeout;
  }
  return result;
}

}  // namespace shapelane::serve
