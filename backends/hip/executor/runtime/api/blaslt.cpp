// hipBLASLt's product of real matrices, with a bias, ReLU or GELU after it. Its constants are repeated here.
#include "matrices.h"

namespace portkit {
namespace blas {
namespace {

enum Epilogue { kNone = 1, kRelu = 2, kBias = 4, kGelu = 32 };

struct Field {
    void* start;
    size_t size;
    template <class T> Field(T* value) : start(value), size(sizeof *value) {}
};

[[noreturn]] void lacks(const char* what, int number) {
    stop("unsupported", format("the CPU executor's hipBLASLt lacks %s %d", what, number).c_str());
}

struct Layout {
    hipDataType type;
    i64 rows, columns, lead, stride = 0;
    int count = 1, is_by_rows = 0;

    Field field(int attribute) {
        Field fields[] = {&count, &stride, &type, &is_by_rows, &rows, &columns, &lead};
        if (attribute < 0 || attribute > 6) lacks("the layout's attribute", attribute);
        return fields[attribute];
    }
    bool is_valid() const { return count > 0 && lead >= (is_by_rows ? columns : rows); }
    Matrix member(const void* start, int index, Operation operation = kPlain) const {
        if (is_by_rows > 1) lacks("the order", is_by_rows);
        Matrix stored{start, type, rows, columns, is_by_rows ? lead : 1, is_by_rows ? 1 : lead};
        return (operation == kPlain ? stored : stored.transposed()).moved(count > 1 ? index * stride : 0);
    }
};

struct Product {
    hipDataType scalars;
    Operation on_a = kPlain, on_b = kPlain;
    int epilogue = kNone, bias_type = -1, scalars_are_on_device = 0;
    const void* bias = nullptr;

    Field field(int attribute) {
        Field fields[] = {&on_a, &on_b, &epilogue, &bias, &bias_type};
        if (attribute == 13) return &scalars_are_on_device;
        if (attribute < 0 || attribute > 4) lacks("the product's attribute", attribute);
        return fields[attribute];
    }
    double activated(double x) const {
        if (epilogue & kGelu) return x / 2 * (1 + std::tanh(std::sqrt(2 / M_PI) * (x + 0.044715 * x * x * x)));
        return epilogue & kRelu ? std::max(x, 0.0) : x;
    }
};

struct Preference {
    int search = 0;
    u64 workspace = 0;

    Field field(int attribute) { return attribute ? Field(&workspace) : Field(&search); }
};

struct Choice {
    u64 algorithm[3], workspace;
    int state;
    float waves;
    int reserved[4];
};

bool fit(const Product* product, const Layout* a, const Layout* b, const Layout* c, const Layout* d) {
    if (!product) return false;
    if (product->epilogue != kNone && product->epilogue & ~(kRelu | kBias | kGelu))
        lacks("the epilogue", product->epilogue);
    if (product->scalars_are_on_device > 1) lacks("the pointer mode", product->scalars_are_on_device);
    for (const Layout* each : {d, a, b, c})
        if (!each || !each->is_valid() || each->count != d->count) return false;
    Matrix left = a->member(nullptr, 0, product->on_a), right = b->member(nullptr, 0, product->on_b);
    return left.columns == right.rows && left.rows == d->rows && right.columns == d->columns && c->rows == d->rows &&
           c->columns == d->columns;
}

void finish(const Product& product, const Matrix& sums, double beta, const Matrix& c, const Matrix& d) {
    Matrix bias{product.bias, product.bias_type < 0 ? d.type : hipDataType(product.bias_type), d.rows};
    if (product.epilogue & kBias) checked(bias);
    if (beta) checked(c);
    for (i64 j = 0; j < d.columns; j++)
        for (i64 i = 0; i < d.rows; i++) {
            double sum = sums.get(i, j) + (beta ? beta * c.get(i, j) : 0);
            d.set(i, j, product.activated(product.epilogue & kBias ? sum + bias.get(i) : sum));
        }
}

template <class T> Result made(T** place, T value) { return place ? (*place = new T(value), kSuccess) : kInvalidValue; }

}  // namespace

BLAS(hipblasLtCreate, (int** handle)) { return made(handle, 0); }
BLAS(hipblasLtDestroy, (int* handle)) { return handle ? (delete handle, kSuccess) : kNotInitialized; }
BLAS(hipblasLtMatrixLayoutCreate, (void** layout, hipDataType type, i64 rows, i64 columns, i64 lead)) {
    return made(reinterpret_cast<Layout**>(layout), Layout{type, rows, columns, lead});
}
BLAS(hipblasLtMatmulDescCreate, (void** product, int, hipDataType scalars)) {
    return made(reinterpret_cast<Product**>(product), Product{scalars});
}
BLAS(hipblasLtMatmulPreferenceCreate, (void** preference)) {
    return made(reinterpret_cast<Preference**>(preference), Preference{});
}

#define DESCRIPTOR(Name, Type)                                                                                        \
    BLAS(hipblasLt##Name##Destroy, (void* one)) { return delete static_cast<Type*>(one), kSuccess; }                  \
    BLAS(hipblasLt##Name##SetAttribute, (void* one, int attribute, const void* value, size_t size)) {                 \
        if (!one || !value) return kInvalidValue;                                                                     \
        Field field = static_cast<Type*>(one)->field(attribute);                                                      \
        return size == field.size ? (memcpy(field.start, value, size), kSuccess) : kInvalidValue;                     \
    }                                                                                                                 \
    BLAS(hipblasLt##Name##GetAttribute, (void* one, int attribute, void* value, size_t size, size_t* written)) {      \
        if (!one) return kInvalidValue;                                                                               \
        Field field = static_cast<Type*>(one)->field(attribute);                                                      \
        if (written) *written = field.size;                                                                           \
        if (size == 0) return written ? kSuccess : kInvalidValue;                                                     \
        return value && size >= field.size ? (memcpy(value, field.start, field.size), kSuccess) : kInvalidValue;      \
    }
DESCRIPTOR(MatrixLayout, Layout)
DESCRIPTOR(MatmulDesc, Product)
DESCRIPTOR(MatmulPreference, Preference)

#define DESCRIPTORS (Product*)product_at, (Layout*)a_layout, (Layout*)b_layout, (Layout*)c_layout, (Layout*)d_layout

BLAS(hipblasLtMatmulAlgoGetHeuristic, (int* handle, void* product_at, void* a_layout, void* b_layout, void* c_layout,
                                       void* d_layout, void* preference, int wanted, void* choices, int* count)) {
    if (!handle) return kNotInitialized;
    if (!fit(DESCRIPTORS) || !preference || wanted < 1 || !choices || !count) return kInvalidValue;
    return *static_cast<Choice*>(choices) = {{}, 0, kSuccess, 1, {}}, *count = 1, kSuccess;
}

BLAS(hipblasLtMatmul, (int* handle, void* product_at, void* alpha_at, void* a_at, void* a_layout, void* b_at,
                       void* b_layout, void* beta_at, void* c_at, void* c_layout, void* d_at, void* d_layout, void*,
                       void*, size_t, hipStream_t stream)) {
    if (!handle) return kNotInitialized;
    if (!fit(DESCRIPTORS) || !alpha_at || !beta_at) return kInvalidValue;
    Product product = *(Product*)product_at;
    Layout a = *(Layout*)a_layout, b = *(Layout*)b_layout, c = *(Layout*)c_layout, d = *(Layout*)d_layout;
    Scalar alpha = scalar_at(alpha_at, product.scalars, product.scalars_are_on_device);
    Scalar beta = scalar_at(beta_at, product.scalars, product.scalars_are_on_device);
    auto work = [=] {
        std::vector<double> values(d.rows * d.columns);
        Matrix sums{values.data(), HIP_R_64F, d.rows, d.columns, 1, d.rows};
        for (int i = 0; i < d.count; i++) {
            multiply_into(alpha(), a.member(a_at, i, product.on_a), b.member(b_at, i, product.on_b), 0, sums);
            finish(product, sums, beta(), c.member(c_at, i), checked(d.member(d_at, i)));
        }
    };
    return enqueue(stream, hipGraphNodeTypeKernel, work) ? kInvalidValue : kSuccess;
}

}  // namespace blas
}  // namespace portkit
