// hipBLASLt's product with its scales and epilogues, and its transform.
#include "cpu_libraries.h"

namespace portkit::libraries::hipblaslt {

// kAux alone means that the input of the activation is kept.
enum Epilogue {
    kNone = 1,
    kRelu = 2,
    kBias = 4,
    kBiasGradient = 16,
    kGelu = 32,
    kGeluGradient = 64,
    kAux = 128,
    kSumA = 256,
    kSumB = 512
};
enum PointerMode { kOnHost, kOnDevice, kAlphaForEachRow = 4 };

struct Field {
    void* start;
    size_t size;
    template <class T> Field(T* value) : start(value), size(sizeof *value) {}
};
Field field_of(std::initializer_list<Field> fields, size_t attribute) {
    if (attribute >= fields.size()) lacks("the attribute", attribute);
    return fields.begin()[attribute];
}

struct Layout {
    Type type;
    i64 rows, columns, lead, stride = 0;
    int count = 1, order = 0;

    Field field(int attribute) { return field_of({&count, &stride, &type, &order, &rows, &columns, &lead}, attribute); }
    Matrix over(Address start, Operation operation = kPlain) const {
        if (order > 1) lacks("the order", order);
        return matrix({start, count > 1 ? stride : 0}, type, rows, columns, lead, order ? kTransposed : kPlain)
            .after(operation);
    }
};

struct Product {
    Type scalars;
    Operation on_a = kPlain, on_b = kPlain;
    int epilogue = kNone, bias_type = -1, aux_type = -1, pointer_mode = kOnHost, a_scale_mode = 0, b_scale_mode = 0;
    Address bias = nullptr, aux = nullptr;
    float *a_scale = nullptr, *b_scale = nullptr, *c_scale = nullptr, *d_scale = nullptr, *aux_scale = nullptr,
          *largest = nullptr;
    i64 aux_lead = 0, aux_stride = 0;

    Field field(int attribute) {
        if (attribute == 22) return &aux_type;
        if (attribute == 31 || attribute == 32) return attribute == 31 ? &a_scale_mode : &b_scale_mode;
        return field_of({&on_a, &on_b, &epilogue, &bias, &bias_type, &a_scale, &b_scale, &c_scale, &d_scale, &aux_scale,
                         &aux, &aux_lead, &aux_stride, &pointer_mode, &largest},
                        attribute);
    }
};

struct Preference {
    int search = 0;
    u64 workspace = 0;

    Field field(int attribute) { return field_of({&search, &workspace}, attribute); }
};

struct Transform {
    Type scalars;
    int pointer_mode = kOnHost;
    Operation on_a = kPlain, on_b = kPlain;

    Field field(int attribute) { return field_of({&scalars, &pointer_mode, &on_a, &on_b}, attribute); }
};

struct Choice {
    u64 algorithm[3], workspace;
    int state;
    float waves;
    int reserved[4];
};

bool is_like(const Matrix& one, const Matrix& other) {
    return one.is_valid && one.rows == other.rows && one.columns == other.columns;
}

bool fit(const Product* product, const Layout* a, const Layout* b, const Layout* c, const Layout* d) {
    if (!product) return false;
    if (product->epilogue > kSumB) lacks("the epilogue", product->epilogue);
    if (int mode = std::max(product->a_scale_mode, product->b_scale_mode)) lacks("the mode of scales", mode);
    for (const Layout* each : {d, a, b, c}) {
        if (!each || !each->over(nullptr).is_valid || each->count < 1 || each->count != d->count) return false;
        if (each->order) fault("hipBLASLt's product has only column-major operands");
    }
    Matrix left = a->over(nullptr, product->on_a), right = b->over(nullptr, product->on_b);
    return left.columns == right.rows && left.rows == d->rows && right.columns == d->columns &&
           is_like(c->over(nullptr), d->over(nullptr));
}

double scale(const float* given) { return given ? *checked(given) : 1; }

// GELU as tanh gives it, and its slope.
std::pair<double, double> gelu(double x) {
    const double root = std::sqrt(2 / M_PI), cubic = 0.044715, t = std::tanh(root * (x + cubic * x * x * x));
    return {x / 2 * (1 + t), (1 + t) / 2 + x / 2 * (1 - t * t) * root * (1 + 3 * cubic * x * x)};
}

void sum_rows(const Matrix& of, Address into, Type type) {
    Matrix sums = vector(into, type, of.rows).checked();
    for (i64 i = 0; i < of.rows; i++) {
        Value sum;
        for (i64 j = 0; j < of.columns; j++) sum += of.get(i, j);
        sums.set(i, 0, sum);
    }
}

// Runs one member of the batch, and returns its largest magnitude.
double run(const Product& product, const Scalar& alpha, Value beta, Matrix a, Matrix b, Matrix c, Matrix d,
           Matrix aux) {
    const int epilogue = product.epilogue;
    Scratch sums(d.type == HIP_R_64F || a.type == HIP_R_8I ? HIP_R_64F : HIP_R_32F, d.rows, d.columns);
    multiply(1, a.checked(), b.checked(), 0, sums);
    Type bias_type = product.bias_type >= 0 ? Type(product.bias_type) : d.type;
    Matrix bias = vector(product.bias, bias_type, d.rows),
           alphas = vector(alpha.place.memory.start, product.scalars, d.rows);
    if (product.pointer_mode == kAlphaForEachRow) alphas.checked();
    if (epilogue & kBias) bias.checked();
    if (epilogue & kAux) aux.checked();
    if (beta != 0.) c.checked();
    double of_sums = scale(product.a_scale) * scale(product.b_scale), of_d = scale(product.d_scale),
           of_aux = scale(product.aux_scale), largest = 0;
    Value first = alpha(), of_c = beta * scale(product.c_scale);
    d.checked().for_each([&](i64 i, i64 j) {
        Value factor = product.pointer_mode == kAlphaForEachRow ? alphas.get(i) : first;
        double x =
            real(sums.times(factor * of_sums, i, j) + c.times(of_c, i, j) + bias.times(bool(epilogue & kBias), i));
        if (epilogue & kGeluGradient) x *= gelu(aux.get(i, j).real()).second;
        else if (epilogue & kAux) aux.set(i, j, x * of_aux);
        x = epilogue & kGelu ? gelu(x).first : epilogue & kRelu ? std::max(x, 0.0) : x;
        sums.set(i, j, x), d.set(i, j, x * of_d), largest = std::max(largest, std::fabs(x));
    });
    if (epilogue & kBiasGradient) sum_rows(sums, product.bias, bias_type);
    if (epilogue & (kSumA | kSumB)) sum_rows(epilogue & kSumA ? a : b.after(kTransposed), product.bias, bias_type);
    return largest;
}

EXPORT(hipblasLtCreate, create_plain<Handle>)
EXPORT(hipblasLtDestroy, destroy<Handle>)
EXPORT(hipblasLtMatmulPreferenceCreate, create_plain<Preference>)
CALL(hipblasLtMatrixLayoutCreate, (Layout** layout, Type type, Stride rows, Stride columns, Stride lead)) {
    return create(layout, Layout{type, rows, columns, lead});
}
CALL(hipblasLtMatmulDescCreate, (Product** product, int, Type scalars)) { return create(product, Product{scalars}); }
CALL(hipblasLtMatrixTransformDescCreate, (Transform** transform, Type scalars)) {
    return create(transform, Transform{scalars});
}

template <class T> Result set_attribute(T* one, int attribute, Address value, size_t size) {
    if (!one || !value) return refused();
    Field field = one->field(attribute);
    return size >= field.size ? (memcpy(field.start, value, field.size), kSuccess) : refused();
}
template <class T> Result get_attribute(T* one, int attribute, void* value, size_t size, size_t* written) {
    if (!one) return refused();
    Field field = one->field(attribute);
    if (written) *written = field.size;
    if (size == 0 && written) return kSuccess;
    return value && size >= field.size ? (memcpy(value, field.start, field.size), kSuccess) : refused();
}
#define DESCRIPTOR(Name, T)                                 \
    EXPORT(hipblasLt##Name##Destroy, destroy<T>)            \
    EXPORT(hipblasLt##Name##SetAttribute, set_attribute<T>) \
    EXPORT(hipblasLt##Name##GetAttribute, get_attribute<T>)
DESCRIPTOR(MatrixLayout, Layout)
DESCRIPTOR(MatmulDesc, Product)
DESCRIPTOR(MatmulPreference, Preference)
DESCRIPTOR(MatrixTransformDesc, Transform)

CALL(hipblasLtMatmulAlgoGetHeuristic, (Handle* handle, Product* product, Layout* a, Layout* b, Layout* c, Layout* d,
                                       Preference* preference, int wanted, Choice* choices, int* count)) {
    return at_once(handle, fit(product, a, b, c, d) && preference && wanted > 0 && choices && count,
                   [=] { *choices = {{}, 0, kSuccess, 1, {}}, *count = 1; });
}

#define LAID_OUT(name) Address name##_at, Layout *name##_layout
CALL(hipblasLtMatmul,
     (Handle* handle, Product* described, Address alpha_at, LAID_OUT(a), LAID_OUT(b), Address beta_at, LAID_OUT(c),
      LAID_OUT(d), Address, Address workspace, size_t workspace_bytes, hipStream_t stream)) {
    if (!handle || !fit(described, a_layout, b_layout, c_layout, d_layout)) return queue(handle, false, {});
    const Product product = *described;
    Scalar alpha(alpha_at, product.scalars, product.pointer_mode != kOnHost),
        beta(beta_at, product.scalars, product.pointer_mode == kOnDevice);
    Matrix a = a_layout->over(a_at, product.on_a), b = b_layout->over(b_at, product.on_b), c = c_layout->over(c_at),
           d = d_layout->over(d_at);
    if (is_complex(d.type)) lacks("the data type", d.type);
    Matrix aux = matrix({product.aux, product.aux_stride}, product.aux_type < 0 ? d.type : Type(product.aux_type),
                        d.rows, d.columns, product.aux_lead);
    Handle on_stream{stream};
    return queue(&on_stream, alpha && beta && (aux.is_valid || !(product.epilogue & kAux)),
                 [=, count = d_layout->count] {
                     if (workspace) checked(static_cast<const u8*>(workspace), workspace_bytes);
                     double largest = 0;
                     for (int i = 0; i < count; i++)
                         largest = std::max(largest, run(product, alpha, beta(), a.member(i), b.member(i), c.member(i),
                                                         d.member(i), aux.member(i)));
                     if (product.largest) *checked(product.largest) = largest;
                 });
}

// An operand that is multiplied by zero may be left out.
CALL(hipblasLtMatrixTransform, (Handle* handle, Transform* transform, Address alpha_at, LAID_OUT(a), Address beta_at,
                                LAID_OUT(b), LAID_OUT(c), hipStream_t stream)) {
    if (!handle || !transform || !c_layout) return queue(handle, false, {});
    Scalar alpha(alpha_at, transform->scalars, transform->pointer_mode),
        beta(beta_at, transform->scalars, transform->pointer_mode);
    Matrix c = c_layout->over(c_at), absent = c_layout->over(nullptr);
    Matrix a = a_layout && a_at ? a_layout->over(a_at, transform->on_a) : absent,
           b = b_layout && b_at ? b_layout->over(b_at, transform->on_b) : absent;
    Handle on_stream{stream};
    return queue(&on_stream, c.is_valid && is_like(a, c) && is_like(b, c), [=, count = c_layout->count] {
        for (int i = 0; i < count; i++)
            add(alpha ? alpha() : 0, a.member(i), beta ? beta() : 0, b.member(i), c.member(i));
    });
}

}  // namespace portkit::libraries::hipblaslt
