// Written by portkit. The parts of CUB that know the size of a warp. hipCUB's own take it from the wave.
#pragma once

#include "portkit_cub_warp.h"

#include <hipcub/hipcub.hpp>

namespace pk_cub {

template <class T, int Items, hipcub::WarpLoadAlgorithm Algorithm = hipcub::WARP_LOAD_DIRECT, int Threads = 32, int = 0>
using WarpLoad = hipcub::WarpLoad<T, Items, Algorithm, Threads>;
template <class T, int Items, hipcub::WarpStoreAlgorithm Algorithm = hipcub::WARP_STORE_DIRECT, int Threads = 32,
          int = 0>
using WarpStore = hipcub::WarpStore<T, Items, Algorithm, Threads>;
template <class T, int Items, int Threads = 32>
using WarpExchange = hipcub::WarpExchange<T, Items, Threads>;
template <class Key, int Items, int Threads = 32, class Value = hipcub::NullType, int = 0>
using WarpMergeSort = hipcub::WarpMergeSort<Key, Items, Threads, Value>;

template <class T, int X, int Items, bool TimeSliced = false, int Y = 1, int Z = 1, int = 0>
class BlockExchange : public hipcub::BlockExchange<T, X, Items, TimeSliced, Y, Z> {
  using Base = hipcub::BlockExchange<T, X, Items, TimeSliced, Y, Z>;
  static constexpr int lanes = pk_detail::lesser(X * Y * Z, 32);

  // Each warp trades among its own lanes, by shuffles: `source` gives the lane and the item that a slot receives.
  template <class Out, class Source>
  PK_DEVICE void trade(T (&input)[Items], Out (&output)[Items], Source source) {
    T received[Items];
#pragma unroll
    for (int slot = 0; slot < Items; ++slot) {
      const auto [lane, wanted] = source(int(pk_lane_id()), slot).at;
#pragma unroll
      for (int item = 0; item < Items; ++item) {
        const T offered = pk_detail::read_lane(input[item], lane);
        if (item == wanted) received[slot] = offered;
      }
    }
#pragma unroll
    for (int slot = 0; slot < Items; ++slot) output[slot] = received[slot];
  }

 public:
  PK_DEVICE BlockExchange() {}
  PK_DEVICE BlockExchange(typename Base::TempStorage& storage) : Base(storage) {}

  template <class Out>
  PK_DEVICE void BlockedToWarpStriped(T (&input)[Items], Out (&output)[Items]) {
    trade(input, output, [](int lane, int slot) {
      return pk_detail::Array<int, 2>{(slot * lanes + lane) / Items, (slot * lanes + lane) % Items};
    });
  }
  template <class Out>
  PK_DEVICE void WarpStripedToBlocked(T (&input)[Items], Out (&output)[Items]) {
    trade(input, output, [](int lane, int slot) {
      return pk_detail::Array<int, 2>{(lane * Items + slot) % lanes, (lane * Items + slot) / lanes};
    });
  }
  PK_DEVICE void BlockedToWarpStriped(T (&items)[Items]) { BlockedToWarpStriped(items, items); }
  PK_DEVICE void WarpStripedToBlocked(T (&items)[Items]) { WarpStripedToBlocked(items, items); }
};

}  // namespace pk_cub
