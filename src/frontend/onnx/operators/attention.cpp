// Attention, its positions and its caches.
#include "frontend/onnx/operators/attention.hpp"

#include <cmath>
#include <limits>

#include "pellucid/pellucid.hpp"

namespace pellucid::onnx {
namespace {

constexpr double masked_score = -std::numeric_limits<double>::infinity();

Array for_each_head(const Array& x, std::int64_t heads, int axis = 1) {
  const std::int64_t own = x.shape()[axis];
  if (own == 0 || heads % own != 0) fail(ErrorKind::Value, text("{} heads cannot share {}", heads, own));
  return own == heads ? x : repeat(x, heads / own, axis);
}

std::int64_t window_size(const Call& call, std::string_view name) {
  const std::int64_t size = call.attribute(name, -1);
  if (size < -1) fail(ErrorKind::Value, text("{} must be -1 or more, but is {}", name, size));
  return size;
}

Outputs standard_attention(const Call& call) {
  const std::int64_t stage = call.attribute("qk_matmul_output_mode", 0);
  if (stage < 0 || stage > 3)
    fail(ErrorKind::Value, text("qk_matmul_output_mode must be from 0 to 3, but is {}", stage));
  if (call.has(4) && call.has(6)) fail(ErrorKind::Value, "nonpad_kv_seqlen cannot be given with past keys");
  const std::int64_t shared_heads = call.attribute("kv_num_heads", 0);
  Attention attention{split_heads(call.array(0), call.attribute("q_num_heads", 0)),
                      split_heads(call.array(1), shared_heads), split_heads(call.array(2), shared_heads)};
  if (call.node().attribute("scale") != nullptr) attention.scale = call.real("scale", 0);
  attention.soft_cap = call.real("softcap", 0);
  attention.bias_masks = true;
  attention.softmax_dtype = dtype_of_element_type(call.attribute("softmax_precision", 0));
  if (attention.softmax_dtype && !is_floating(*attention.softmax_dtype))
    fail(ErrorKind::Type,
         text("softmax_precision must be floating-point, but is {}", name_of(*attention.softmax_dtype)));
  Operand first = attention.recall(call.optional_array(4), call.optional_array(5));
  const std::int64_t keys = attention.key.shape()[2];
  if (call.has(3)) {
    Array mask = call.array(3);
    if (mask.ndim() > 0 && mask.shape().back() < keys) {
      attention.allow_only(call.positions(keys, 0) < mask.shape().back());
      PadWidths widths(mask.shape().size());
      widths.back().second = keys - mask.shape().back();
      mask = pad(mask, widths);
    }
    mask.dtype() == bool_ ? attention.allow_only(mask) : attention.add_bias(mask);
  }
  if (call.has(6)) {
    const Array lengths = reshape(call.array(6), {-1, 1, 1, 1});
    attention.allow_only(call.positions(keys, 0) < lengths);
    first = lengths - attention.query.shape()[2];
  }
  attention.limit_window(first, window_size(call, "left_window_size"),
                         call.flag("is_causal") ? 0 : window_size(call, "right_window_size"));
  const Array result = attention.result();
  std::vector<Value> outputs = {call.value(0).rank() == 3 ? merge_heads(result) : result, attention.key,
                                attention.value};
  if (call.wants(3))
    outputs.emplace_back(rounded_once(call.dtype(), [&] { return attention.scores(stage); }));
  return outputs;
}

/// What the node's graph of that name makes of `x`, if it has one.
Array modified(const Call& call, std::string_view graph, const Array& x) {
  if (call.node().attribute(graph) == nullptr) return x;
  const std::vector<Value> results = call.runner().run_body(graph, {x});
  if (results.size() != 1 || results[0].array().shape() != x.shape() || results[0].dtype() != x.dtype())
    fail(ErrorKind::Value, text("its {} must give one {}", graph, to_string(x.dtype(), x.shape())));
  return results[0].array();
}

Outputs flexible_attention(const Call& call) {
  Attention attention{split_heads(call.array(0), 0), split_heads(call.array(1), 0),
                      split_heads(call.array(2), 0)};
  if (call.node().attribute("scale") != nullptr) attention.scale = call.real("scale", 0);
  const DType precision = dtype_of_element_type(call.attribute("softmax_precision", 0))
                              .value_or(promote_types(call.dtype(), float32));
  const Array scores =
      modified(call, "score_mod", rounded_once(precision, [&] { return attention.scores(0); }));
  const Array shares = modified(call, "prob_mod", softmax(scores));
  return rounded_once(call.dtype(), [&] {
    return wide_matmul(shares, for_each_head(attention.value, attention.query.shape()[1]));
  });
}

Outputs rotary_embedding(const Call& call) {
  const Array x = split_heads(call.array(0), call.value(0).rank() == 3 ? call.attribute("num_heads", 0) : 0);
  const std::int64_t pairs = rotated_pairs(call, x);
  const auto angles = [&](std::size_t input) {
    const Array table = call.has(3) ? take(call.array(input), call.array(3), 0) : call.array(input);
    if (table.ndim() != 3 || table.shape()[2] < pairs)
      fail(ErrorKind::Value,
           text("cannot rotate {} pairs by angles of {}", pairs, call.value(input).type_text()));
    return table[{all_of_axis, newaxis, all_of_axis, Slice{0, pairs}}];
  };
  const Array result = rotated(x, angles(1), angles(2), call.flag("interleaved"));
  return call.value(0).rank() == 3 ? merge_heads(result) : result;
}

Outputs scatter_into_cache(const Call& call) {
  const int axis = call.axis(-2);
  const Value& update = call.value(1);
  if (axis == 0 || update.rank() != call.value(0).rank())
    fail(ErrorKind::Value,
         text("cannot write {} along axis {} of {}", update.type_text(), axis, call.value(0).type_text()));
  Array places = call.positions(update.shape()[axis], 0)[{newaxis}];
  if (call.has(2)) places = places + reshape(call.array(2), {-1, 1});
  if (call.choice("mode", "linear") == "circular") places = places % call.value(0).shape()[axis];
  Array cache = copy(call.array(0));
  set(moveaxis(cache, axis, 1), {call.positions(cache.shape()[0], 1), places},
      moveaxis(update.array(), axis, 1));
  return cache;
}

Outputs linear_attention(const Call& call) {
  const std::int64_t query_heads = call.attribute("q_num_heads", 0);
  const std::int64_t key_heads = call.attribute("kv_num_heads", 0);
  const std::int64_t heads =
      call.attribute("v_num_heads", 0) > 0 ? call.attribute("v_num_heads", 0) : key_heads;
  const std::string_view rule = call.choice("update_rule", "gated_delta");
  if (call.has(4) && !rule.starts_with("gated"))
    fail(ErrorKind::Value, text("the update rule '{}' takes no decay", rule));
  if (call.has(5) && !rule.ends_with("delta"))
    fail(ErrorKind::Value, text("the update rule '{}' takes no beta", rule));
  const Composite composite("operator", Location::unknown());
  const auto input = [&](std::size_t which, std::int64_t count) {
    return split_heads(astype(call.array(which), float32), count);
  };
  const Array query = for_each_head(input(0, query_heads), std::max(heads, query_heads));
  const Array key = for_each_head(input(1, key_heads), heads);
  const Array value = input(2, heads);
  const Array decay = rule.starts_with("gated") ? exp(input(4, heads)) : Array();
  const Array rate =
      rule.ends_with("delta") ? input(5, call.value(5).rank() == 3 ? call.value(5).shape()[2] : 0) : Array();
  const Shape shape = {key.shape()[0], heads, key.shape()[3], value.shape()[3]};
  const double scale =
      call.real("scale", 0) != 0 ? call.real("scale", 0) : 1 / std::sqrt(static_cast<double>(shape[2]));
  Array state = call.has(3) ? astype(call.shaped(3, shape), float32) : zeros(shape, float32, call.device());
  const std::int64_t length = key.shape()[2];
  const Array output = zeros({shape[0], query.shape()[1], length, shape[3]}, float32, call.device());
  const Array states =
      zeros({shape[0], call.wants(2) ? length : 0, heads, shape[2], shape[3]}, float32, call.device());
  for (std::int64_t step = 0; step < length; ++step) {
    const auto column = [&](const Array& x) {
      return x[{all_of_axis, all_of_axis, step, all_of_axis, newaxis}];
    };
    if (decay.defined()) state = state * column(decay);
    Array written = matrix_transpose(column(value));
    if (rate.defined()) written = column(rate) * (written - sum(state * column(key), 2, true));
    state = state + column(key) * written;
    output[{all_of_axis, all_of_axis, step}] =
        scale * sum(for_each_head(state, query.shape()[1]) * column(query), 2);
    if (call.wants(2)) states[{all_of_axis, step}] = state;
  }
  const DType kept = call.has(3) ? call.value(3).dtype() : call.dtype();
  return std::vector<Value>{composite.finish(merge_heads(output), call.dtype()),
                            composite.finish(state, kept), composite.finish(states, kept)};
}

}  // namespace

Array split_heads(const Array& x, std::int64_t heads) {
  if (x.ndim() == 4 && (heads == 0 || heads == x.shape()[1])) return x;
  if (x.ndim() != 3 || heads < 1 || x.shape()[2] % heads != 0)
    fail(ErrorKind::Value, text("cannot split {} into {} heads", to_string(x.dtype(), x.shape()), heads));
  return swapaxes(reshape(x, {x.shape()[0], x.shape()[1], heads, x.shape()[2] / heads}), 1, 2);
}

Array merge_heads(const Array& x) {
  return reshape(swapaxes(x, 1, 2), {x.shape()[0], x.shape()[2], x.shape()[1] * x.shape()[3]});
}

std::int64_t Attention::recall(const Array& past_key, const Array& past_value) {
  if (past_key.defined() != past_value.defined())
    fail(ErrorKind::Value, "past keys and past values must be given together");
  if (!past_key.defined()) return 0;
  key = concat({past_key, key}, 2);
  value = concat({past_value, value}, 2);
  return past_key.shape()[2];
}

void Attention::allow_only(const Array& mask) { allowed = allowed.defined() ? allowed & mask : mask; }
void Attention::add_bias(const Array& more) { bias = bias.defined() ? widened(bias) + widened(more) : more; }

void Attention::limit_window(const Operand& first, std::int64_t before, std::int64_t after) {
  if (before < 0 && after < 0) return;
  const auto places = [&](const Array& x) { return arange(0, x.shape()[2], 1, int64, x.device()); };
  const Array ahead = places(key) - (expand_dims(places(query), 1) + first);
  if (before >= 0) allow_only(ahead >= -before);
  if (after >= 0) allow_only(ahead <= after);
}

Array Attention::scores(std::int64_t stage) const {
  Array scores = wide_matmul(query, matrix_transpose(for_each_head(key, query.shape()[1]))) *
                 scale.value_or(1 / std::sqrt(static_cast<double>(query.shape()[3])));
  if (stage >= 1 && soft_cap > 0) scores = soft_cap * tanh(scores / soft_cap);
  if (stage >= 2 && bias.defined())
    scores = scores + broadcast_to(astype(bias, scores.dtype()), scores.shape());
  if (stage >= 2 && allowed.defined())
    scores = where(broadcast_to(allowed, scores.shape()), scores, masked_score);
  if (stage < 3 || scores.size() == 0) return scores;
  if (!softmax_dtype) return probabilities(scores);
  const auto rounded = [this](const Array& x) { return widened(astype(x, *softmax_dtype)); };
  return astype(rounded(probabilities(rounded(scores))), scores.dtype());
}

Array Attention::probabilities(const Array& masked) const {
  if (sink.defined()) {
    const Array peak = maximum(max(masked, -1, true), sink);
    const Array powers = exp(masked - peak);
    return powers / (sum(powers, -1, true) + exp(sink - peak));
  }
  Array kept = allowed;
  if (bias_masks && bias.defined())
    kept = kept.defined() ? kept & (bias != masked_score) : bias != masked_score;
  if (!kept.defined()) return softmax(masked);
  // The masks decide which rows are empty. Scores that have all overflowed to -Inf must still give NaN.
  return where(kept.ndim() == 0 ? kept : any(kept, -1, true), softmax(masked), 0);
}

Array Attention::result() const {
  return rounded_once(query.dtype(), [&] {
    return wide_matmul(astype(scores(3), value.dtype()), for_each_head(value, query.shape()[1]));
  });
}

std::optional<double> scale_or_default(const Call& call) {
  const double scale = call.real("scale", 0);
  return scale != 0 ? std::optional(scale) : std::nullopt;
}

std::int64_t rotated_pairs(const Call& call, const Array& x) {
  const std::int64_t given = call.attribute("rotary_embedding_dim", 0);
  const std::int64_t width = given != 0 ? given : x.shape().back();
  if (width < 0 || width % 2 != 0 || width > x.shape().back())
    fail(ErrorKind::Value,
         text("cannot rotate {} elements of a head of {} in pairs", width, x.shape().back()));
  return width / 2;
}

Array rotated(const Array& x, const Array& cosines, const Array& sines, bool interleaved) {
  const std::int64_t pairs = cosines.shape().back();
  if (2 * pairs > x.shape().back())
    fail(ErrorKind::Value, text("cannot rotate {} pairs of a head of {}", pairs, x.shape().back()));
  const Subscript first = {ellipsis, interleaved ? Slice{0, 2 * pairs, 2} : Slice{0, pairs}};
  const Subscript second = {ellipsis, interleaved ? Slice{1, 2 * pairs, 2} : Slice{pairs, 2 * pairs}};
  const auto turned = [&](const Subscript& own, const Subscript& other, double sign) {
    return rounded_once(x.dtype(), [&] {
      return widened(x[own]) * widened(cosines) + sign * widened(x[other]) * widened(sines);
    });
  };
  Array result = copy(x);
  result[first] = turned(first, second, -1);
  result[second] = turned(second, first, 1);
  return result;
}

void add_attention(Registry& table) {
  table.add("Attention", 23, standard_attention)
      .inputs(3, 7)
      .outputs(4)
      .floats()
      .same_dtype({0, 1, 4})
      .integer("is_causal")
      .integer("kv_num_heads")
      .integer("q_num_heads")
      .integer("qk_matmul_output_mode")
      .real("scale")
      .real("softcap")
      .element_type("softmax_precision")
      .integer("left_window_size")
      .integer("right_window_size");
  table.add("ai.onnx.preview.FlexAttention", 1, flexible_attention)
      .inputs(3)
      .floats()
      .same_dtype()
      .real("scale")
      .element_type("softmax_precision")
      .graph("score_mod")
      .graph("prob_mod");
  table.add("LinearAttention", 27, linear_attention)
      .inputs(3, 6)
      .outputs(3)
      .floats()
      .integer("chunk_size")
      .real("scale")
      .integer("v_num_heads")
      .choice("update_rule", {"linear", "gated", "delta", "gated_delta"})
      .integer("kv_num_heads")
      .required()
      .integer("q_num_heads")
      .required();
  table.add("RotaryEmbedding", 23, rotary_embedding)
      .inputs(3, 4)
      .floats()
      .same_dtype({0, 1, 2})
      .integer("interleaved")
      .integer("num_heads")
      .integer("rotary_embedding_dim");
  table.add("TensorScatter", 24, scatter_into_cache)
      .inputs(2, 3)
      .same_dtype({0, 1})
      .integer("axis")
      .choice("mode", {"linear", "circular"});
}

}  // namespace pellucid::onnx
