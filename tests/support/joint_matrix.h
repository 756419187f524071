// SYCL's joint_matrix as its specification defines it, for a CPU without matrix engines. An operand is only its place.
namespace standin {

enum class use { a, b, accumulator };
enum class layout { row_major, ext_intel_packed, dynamic };

template <class Group, class T, use Use, int Rows, int Columns, layout Layout = layout::dynamic>
struct joint_matrix {
  const T* corner;
  int stride;
  T at(int row, int column) const {
    const int packed = Layout == layout::ext_intel_packed ? 4 / sizeof(T) : 1;
    return corner[row / packed * stride + column * packed + row % packed];
  }
};

template <class Group, class T, int Rows, int Columns>
struct joint_matrix<Group, T, use::accumulator, Rows, Columns> {
  T elements[Rows];
};

template <class Matrix, class Pointer>
void joint_matrix_load(sycl::sub_group, Matrix& matrix, Pointer corner, int stride) { matrix = {corner.get(), stride}; }

template <class Matrix, class Function>
void joint_matrix_apply(sycl::sub_group group, Matrix& matrix, Function function) {
  int row = 0;
  for (auto& element : matrix.elements) {
    if constexpr (std::is_invocable_v<Function, decltype(element)>) function(element);
    else function(element, row++, group.get_local_linear_id() ^ LANE_SWAP);
  }
}

template <class Matrix>
void joint_matrix_fill(sycl::sub_group, Matrix& matrix, int value) {
  for (auto& element : matrix.elements) element = value;
}

template <class Group, class T, class Sum, int M, int N, int K, layout Left, layout Right>
void joint_matrix_mad(Group group, joint_matrix<Group, Sum, use::accumulator, M, N>& result,
                      const joint_matrix<Group, T, use::a, M, K, Left>& a, const joint_matrix<Group, T, use::b, K, N, Right>& b,
                      const joint_matrix<Group, Sum, use::accumulator, M, N>& addend) {
  result = addend;
  #pragma unroll 1
  for (int n = 0; n < M * K; ++n) {
    result.elements[n / K] += Sum(a.at(n / K, n % K)) * Sum(b.at(n % K, group.get_local_linear_id() ^ LANE_SWAP));
  }
}

}  // namespace standin
