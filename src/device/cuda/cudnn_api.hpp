// The part of cuDNN's graph interface that a convolution needs. The numbers are from cudnn_graph.h.
#pragma once

#include <initializer_list>
#include <memory>
#include <vector>

#include "device/cuda/driver.hpp"
#include "support/shared_library.hpp"

namespace pellucid::device::cuda::cudnn {

enum class Kind : std::uint8_t {
  Pointwise = 0,
  Convolution = 1,
  Engine = 2,
  Configuration = 3,
  Heuristic = 4,
  Plan = 5,
  ForwardOperation = 10,
  PointwiseOperation = 13,
  Graph = 15,
  Arguments = 16,
  Tensor = 17,
};

enum Attribute : std::uint16_t {
  PointwiseMode = 0,
  PointwisePrecision = 1,
  ConvolutionPrecision = 100,
  ConvolutionMode = 101,
  Dilations = 102,
  WindowStrides = 103,
  PadsAfter = 104,
  PadsBefore = 105,
  SpatialRank = 106,
  HeuristicMode = 200,
  HeuristicGraph = 201,
  HeuristicResults = 202,
  ConfigurationEngine = 300,
  PlanLibrary = 400,
  PlanConfiguration = 401,
  PlanWorkspaceBytes = 402,
  ForwardAlpha = 700,
  ForwardBeta = 701,
  ForwardConvolution = 702,
  ForwardFilter = 703,
  ForwardImage = 704,
  ForwardResult = 705,
  PointwiseFunction = 750,
  PointwiseFirst = 751,
  PointwiseSecond = 752,
  PointwiseResult = 753,
  GraphLibrary = 800,
  GraphOperations = 801,
  TensorAlignment = 900,
  TensorType = 901,
  TensorShape = 902,
  TensorStrides = 903,
  TensorNumber = 906,
  TensorIsVirtual = 907,
  ArgumentNumbers = 1000,
  ArgumentAddresses = 1001,
  ArgumentWorkspace = 1003,
  EngineNumber = 1301,
  EngineNumericalNotes = 1303,
  EngineBehaviourNotes = 1305,
};

enum class Type : std::uint8_t {
  Library = 0,
  Data = 1,
  Boolean = 2,
  Integer = 3,
  Float = 4,
  Pointer = 6,
  ConvolutionMode = 7,
  HeuristicMode = 8,
  NumericalNote = 11,
  PointwiseMode = 14,
  Descriptor = 15,
  BehaviourNote = 19,
};

/// Of an engine. Those that lie between are for narrowed inputs, narrow sums, FFTs, an order that varies, and
/// Winograd's transforms.
enum NumericalNote : std::uint8_t { UsesTensorCores = 0, PassesNanOn = 9 };
inline constexpr int compiles_at_run_time = 0;  ///< A behaviour note.
inline constexpr int pointwise_add = 0;
inline constexpr int cross_correlation = 1;
inline constexpr int quick_heuristic = 3;

using Descriptor = std::shared_ptr<void>;

struct Setting {
  template <class T>
  Setting(Attribute which, Type of, const std::vector<T>& values)
      : attribute(which),
        type(of),
        count(std::ssize(values)),
        bytes(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)) {}
  template <class T>
  Setting(Attribute which, Type of, T value) : Setting(which, of, std::vector<T>{value}) {}
  Setting(Attribute which, const Descriptor& value) : Setting(which, Type::Descriptor, value.get()) {}

  Attribute attribute;
  Type type;
  std::int64_t count;
  std::string bytes;
};

struct Api {
  const char* (*error_text)(Status);
  Status (*create)(void**);
  Status (*destroy)(void*);
  Status (*set_stream)(void*, Stream);
  Status (*create_descriptor)(int kind, void**);
  Status (*destroy_descriptor)(void*);
  Status (*set_attribute)(void*, int attribute, int type, std::int64_t count, const void* values);
  Status (*get_attribute)(void*, int attribute, int type, std::int64_t most, std::int64_t* count,
                          void* values);
  Status (*finalize)(void*);
  Status (*execute)(void* library, void* plan, void* arguments);

  /// Gives why this library will not do, or nothing.
  std::string bind(SharedLibrary& library);
  /// This and the rest throw `Error`.
  void require(Status status) const;
  Descriptor blank(Kind kind) const;
  Descriptor make(Kind kind, std::initializer_list<Setting> settings) const;
  std::vector<Descriptor> descriptors_in(const Descriptor& owner, Attribute attribute, Kind kind,
                                         int most) const;

  template <class T>
  std::vector<T> values_in(const Descriptor& owner, Attribute attribute, Type type,
                           std::vector<T> room) const {
    std::int64_t count = 0;
    require(
        get_attribute(owner.get(), attribute, static_cast<int>(type), std::ssize(room), &count, room.data()));
    room.resize(std::min<std::size_t>(count, room.size()));
    return room;
  }
};

}  // namespace pellucid::device::cuda::cudnn
