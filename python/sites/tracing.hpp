// Gives the NaNs and Infs of a result their origins' numbers, for the commonest operations on plain floats.
//
// It does what `flow.py` does for all operations, and gives up wherever that has more to decide. `births.py`
// explains the numbers.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "values.hpp"

namespace pellucid::sites {

/// As in `shortcuts.py`.
enum class Way : std::uint8_t { Computes, Selects, Chooses, Sums, Extremes };

constexpr int place_bits = 34;
constexpr std::int64_t finite = 0, written_inf = 1, gap = 2, least_number = std::int64_t{1} << place_bits;

/// An array or a number, with its record's numbers.
class Elements {
 public:
  /// Empty for another dtype than a float of 32 or 64 bits, a bool or an integer.
  static std::optional<Elements> of(PyObject* value, PyObject* record) {
    if (!PyArray_CheckExact(value) && !is_number(value) && !PyLong_Check(value)) return std::nullopt;
    Elements made;
    made.array_.reset(PyArray_FROM_O(value));
    if (!made.array_) return std::nullopt;
    PyArrayObject* const array = made.array();
    const bool is_float = PyArray_TYPE(array) == NPY_DOUBLE || PyArray_TYPE(array) == NPY_FLOAT;
    if (!PyArray_ISBEHAVED_RO(array) || !(is_float || PyArray_ISINTEGER(array) || PyArray_ISBOOL(array)))
      return std::nullopt;
    if (record == Py_None || !is_float) return made;
    made.shadow_.reset(PyObject_GetAttrString(record, "shadow"));
    if (!made.shadow_ || !PyArray_Check(made.shadow_.get())) return made.shadow_.reset(), std::move(made);
    if (!PyArray_Check(value)) {
      made.start_ = PyArray_BYTES(array);
    } else {
      made.start_ =
          static_cast<const char*>(PyLong_AsVoidPtr(Owned(PyObject_GetAttrString(record, "start")).get()));
      if (PyLong_AsLong(Owned(PyObject_GetAttrString(record, "granule")).get()) != PyArray_ITEMSIZE(array))
        return std::nullopt;
    }
    return made;
  }

  PyArrayObject* array() const { return as_array(array_.get()); }

  bool broadcasts_to(const Elements& whole) const {
    const int missing = PyArray_NDIM(whole.array()) - PyArray_NDIM(array());
    for (int axis = 0; missing >= 0 && axis < PyArray_NDIM(array()); ++axis) {
      const npy_intp extent = PyArray_DIM(array(), axis);
      if (extent != 1 && extent != PyArray_DIM(whole.array(), missing + axis)) return false;
    }
    return missing >= 0;
  }

  /// The element that is broadcast to this index.
  const char* at(std::span<const npy_intp> index) const {
    const char* address = PyArray_BYTES(array());
    index = index.last(static_cast<std::size_t>(PyArray_NDIM(array())));
    for (int axis = 0; const npy_intp place : index) {
      if (PyArray_DIM(array(), axis) != 1) address += place * PyArray_STRIDE(array(), axis);
      ++axis;
    }
    return address;
  }

  double value(const char* address) const {
    if (PyArray_TYPE(array()) == NPY_DOUBLE) return *reinterpret_cast<const double*>(address);
    if (PyArray_TYPE(array()) == NPY_FLOAT) return *reinterpret_cast<const float*>(address);
    if (PyArray_ISBOOL(array())) return *address != 0 ? 1 : 0;
    return PyFloat_AsDouble(Owned(PyArray_GETITEM(array(), address)).get());
  }

  /// Whether the element could have made the `sought` NaN or Inf, and whose it is.
  std::int64_t status(const char* address, double sought, bool selects) const {
    if (!PyArray_ISFLOAT(array())) return finite;
    const double found = value(address);
    const bool counts = std::isnan(sought) ? (selects ? std::isnan(found) : !std::isfinite(found))
                                           : (selects ? found == sought : std::isinf(found));
    if (!counts) return finite;
    const std::int64_t untraced = std::isnan(found) ? gap : written_inf;
    if (!shadow_) return untraced;
    const auto* const numbers = static_cast<const std::int64_t*>(PyArray_DATA(as_array(shadow_.get())));
    return std::max(untraced, numbers[(address - start_) / PyArray_ITEMSIZE(array())]);
  }

  /// Calls `visit(position, index, address)` for each NaN and Inf, in row-major order.
  template <class Visit>
  void each_bad(const Visit& visit) const {
    std::array<npy_intp, NPY_MAXDIMS> places{};
    const std::span index(places.data(), static_cast<std::size_t>(PyArray_NDIM(array())));
    const int last = PyArray_NDIM(array()) - 1;
    const npy_intp length = last < 0 ? 1 : PyArray_DIM(array(), last);
    const npy_intp stride = last < 0 ? 0 : PyArray_STRIDE(array(), last), size = PyArray_SIZE(array());
    for (npy_intp first = 0; first < size; first += length) {
      const char* const row = at(index);
      for (npy_intp k = 0; k < length; ++k) {
        if (std::isfinite(value(row + (k * stride)))) continue;
        if (last >= 0) index.back() = k;
        visit(first + k, index, row + (k * stride));
      }
      if (last >= 0) index.back() = 0;
      for (int axis = last - 1; axis >= 0 && ++places[axis] == PyArray_DIM(array(), axis); --axis)
        places[axis] = 0;
    }
  }

 private:
  Owned array_, shadow_;
  const char* start_ = nullptr;
};

template <class Item>
PyObject* array_of(const std::vector<Item>& items, int type) {
  const npy_intp size = std::ssize(items);
  PyObject* const array = PyArray_SimpleNew(1, &size, type);
  if (array != nullptr) std::ranges::copy(items, static_cast<Item*>(PyArray_DATA(as_array(array))));
  return array;
}

class Tracer {
 public:
  /// The result is row-major. That of a reduction has kept its axes. `key` is for a new birth.
  Tracer(const Elements& result, std::span<const Elements> operands, Way way, std::int64_t key)
      : result_(result), operands_(operands), way_(way), key_(key) {}

  /// `(numbers, keys, position of the greatest, has gaps, positions of births, their values)`, or None. The
  /// values of each birth are its result and then its operands.
  PyObject* run() {
    const bool reduces = way_ == Way::Sums || way_ == Way::Extremes;
    if (PyArray_SIZE(operands_[0].array()) == 0) Py_RETURN_NONE;  // Its mean has no operand to read.
    const auto fits = [&](const Elements& each) { return each.broadcasts_to(result_); };
    if (reduces ? !result_.broadcasts_to(operands_[0]) : !std::ranges::all_of(operands_, fits))
      Py_RETURN_NONE;
    const Owned made(
        PyArray_ZEROS(PyArray_NDIM(result_.array()), PyArray_DIMS(result_.array()), NPY_INT64, 0));
    if (!made) return nullptr;
    numbers_ = static_cast<std::int64_t*>(PyArray_DATA(as_array(made.get())));
    if (reduces) gather();
    result_.each_bad([&](npy_intp position, std::span<const npy_intp> index, const char* address) {
      settle(position, index, result_.value(address),
             reduces ? numbers_[position] : reaching(index, address));
    });
    if (keys_.size() > most_keys || (!born_.empty() && (reduces || way_ == Way::Chooses))) Py_RETURN_NONE;
    return Py_BuildValue(
        "ONnONN", made.get(), PyArray_ToList(as_array(Owned(array_of(keys_, NPY_INT64)).get())), greatest_,
        has_gaps_ ? Py_True : Py_False, born_.empty() ? Py_NewRef(Py_None) : array_of(born_, NPY_INT64),
        born_.empty() ? Py_NewRef(Py_None) : array_of(values_, NPY_DOUBLE));
  }

 private:
  static constexpr std::size_t most_keys = 32;

  void gather() {
    operands_[0].each_bad([&](npy_intp, std::span<const npy_intp> index, const char* address) {
      const char* const total = result_.at(index);
      if (std::isfinite(result_.value(total))) return;
      std::int64_t& number =
          numbers_[(total - PyArray_BYTES(result_.array())) / PyArray_ITEMSIZE(result_.array())];
      number = std::max(number, operands_[0].status(address, result_.value(total), way_ == Way::Extremes));
    });
  }

  std::int64_t reaching(std::span<const npy_intp> index, const char* address) const {
    std::span<const Elements> sources = operands_;
    if (way_ == Way::Chooses)
      sources = sources.subspan(sources[0].value(sources[0].at(index)) != 0 ? 1 : 2, 1);
    std::int64_t status = finite;
    for (const Elements& each : sources)
      status = std::max(status, each.status(each.at(index), result_.value(address), way_ != Way::Computes));
    return status;
  }

  void settle(npy_intp position, std::span<const npy_intp> index, double value, std::int64_t status) {
    has_gaps_ |= status == gap;
    numbers_[position] = status >= least_number ? status : 0;
    if (status >= least_number) {
      const bool is_new = std::ranges::find(keys_, status >> place_bits) == keys_.end();
      if (is_new && keys_.size() <= most_keys) keys_.push_back(status >> place_bits);
      if (greatest_ < 0 || status > numbers_[greatest_]) greatest_ = position;
    } else if (status == finite || (status == written_inf && std::isnan(value))) {
      numbers_[position] = (key_ << place_bits) + (least_number - 1 - position);
      born_.push_back(position);
      values_.push_back(value);
      for (const Elements& each : operands_) values_.push_back(each.value(each.at(index)));
    }
  }

  const Elements& result_;
  std::span<const Elements> operands_;
  Way way_;
  std::int64_t key_;
  std::int64_t* numbers_ = nullptr;
  std::vector<std::int64_t> keys_, born_;
  std::vector<double> values_;
  npy_intp greatest_ = -1;
  bool has_gaps_ = false;
};

}  // namespace pellucid::sites
