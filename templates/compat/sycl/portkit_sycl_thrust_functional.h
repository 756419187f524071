// Written by portkit. Thrust's tuples, function objects and placeholders. Those that C++ has are the standard library's.
#pragma once

#include <functional>
#include <iterator>
#include <memory>
#include <tuple>
#include <utility>

#include "portkit_base.h"

namespace thrust {

using std::get, std::make_pair, std::make_tuple, std::pair, std::swap, std::tie, std::tuple, std::tuple_element, std::tuple_size;
using std::divides, std::minus, std::modulus, std::multiplies, std::negate, std::plus, std::bit_and, std::bit_or, std::bit_xor;
using std::equal_to, std::greater, std::greater_equal, std::less, std::less_equal, std::not_equal_to;
using std::logical_and, std::logical_not, std::logical_or, std::not_fn;
using std::advance, std::distance, std::iterator_traits, std::make_reverse_iterator, std::next, std::prev, std::reverse_iterator;
using std::addressof, std::false_type, std::integral_constant, std::max, std::min, std::true_type;

namespace detail {
using std::enable_if, std::false_type, std::integral_constant, std::is_arithmetic, std::is_convertible, std::is_floating_point;
using std::is_integral, std::is_same, std::true_type;
}  // namespace detail

template <class Argument, class Result>
struct unary_function {
  using argument_type = Argument;
  using result_type = Result;
};
template <class First, class Second, class Result>
struct binary_function {
  using first_argument_type = First;
  using second_argument_type = Second;
  using result_type = Result;
};

#define PK_BINARY(name, expression)                                                 \
  template <class T = void, class = T>                                              \
  struct name {                                                                     \
    constexpr T operator()(const T& a, const T& b) const { return expression; }     \
  };                                                                                \
  template <>                                                                       \
  struct name<> {                                                                   \
    template <class A, class B>                                                     \
    constexpr auto operator()(const A& a, const B& b) const { return expression; } \
  };
#define PK_UNARY(name, expression)                                     \
  template <class T = void>                                            \
  struct name {                                                        \
    constexpr T operator()(const T& a) const { return expression; }    \
  };                                                                   \
  template <>                                                          \
  struct name<> {                                                      \
    template <class A>                                                 \
    constexpr auto operator()(const A& a) const { return expression; } \
  };
PK_BINARY(maximum, a < b ? b : a) PK_BINARY(minimum, a < b ? a : b) PK_UNARY(identity, a) PK_UNARY(square, a * a)
#undef PK_UNARY
#undef PK_BINARY

template <class A = void, class B = void>
struct project1st {
  template <class First, class Second>
  constexpr auto operator()(const First& a, const Second&) const { return std::conditional_t<std::is_void_v<A>, First, A>(a); }
};
template <class A = void, class B = void>
struct project2nd {
  template <class First, class Second>
  constexpr auto operator()(const First&, const Second& b) const { return std::conditional_t<std::is_void_v<B>, Second, B>(b); }
};

template <class Predicate> auto not1(Predicate predicate) { return std::not_fn(predicate); }
template <class Predicate> auto not2(Predicate predicate) { return std::not_fn(predicate); }

template <class Function>
struct zip_function {
  mutable Function function;

  zip_function(Function function = {}) : function(function) {}
  template <class Tuple>
  decltype(auto) operator()(Tuple&& arguments) const { return std::apply(function, static_cast<Tuple&&>(arguments)); }
};
template <class Function>
zip_function<Function> make_zip_function(Function function) { return function; }

namespace placeholders {

template <class T, class... Arguments>
constexpr const T& evaluate(const T& constant, Arguments&...) { return constant; }

// An expression: its operation, applied to what its operands make of the arguments.
template <class Operation, class... Operands>
struct Actor {
  std::tuple<Operands...> operands;

  template <class... Arguments>
  constexpr decltype(auto) operator()(Arguments&&... arguments) const {
    return std::apply([&](const auto&... each) -> decltype(auto) { return Operation()(evaluate(each, arguments...)...); }, operands);
  }
  template <class T>
  constexpr auto operator=(const T& value) const;
};
template <size_t Place>
struct Argument {};
struct Itself {
  template <class T>
  constexpr T& operator()(T& argument) const { return argument; }
};

template <size_t Place, class... Arguments>
constexpr auto& evaluate(const Argument<Place>&, Arguments&... arguments) { return std::get<Place>(std::tie(arguments...)); }
template <class... Parts, class... Arguments>
constexpr decltype(auto) evaluate(const Actor<Parts...>& actor, Arguments&... arguments) { return actor(arguments...); }

template <class T> constexpr bool is_actor = false;
template <class... Parts> constexpr bool is_actor<Actor<Parts...>> = true;

#define PK_OPERATION(Name, sign)                                                 \
  struct Name {                                                                  \
    template <class A, class B>                                                  \
    constexpr auto operator()(A&& a, const B& b) const { return a sign b; }      \
  };
#define PK_OPERATOR(Name, sign)                                                  \
  PK_OPERATION(Name, sign)                                                       \
  template <class A, class B, class = std::enable_if_t<is_actor<A> || is_actor<B>>> \
  constexpr Actor<Name, A, B> operator sign(const A& a, const B& b) { return {{a, b}}; }
#define PK_ARITHMETIC(Name, sign) PK_OPERATOR(Name, sign) PK_OPERATOR(Name##InPlace, sign##=)
#define PK_PREFIX(Operation, sign) \
  template <class... Parts> constexpr Actor<Operation, Actor<Parts...>> operator sign(const Actor<Parts...>& a) { return {{a}}; }
PK_ARITHMETIC(Add, +) PK_ARITHMETIC(Subtract, -) PK_ARITHMETIC(Multiply, *) PK_ARITHMETIC(Divide, /) PK_ARITHMETIC(Remain, %)
PK_ARITHMETIC(And, &) PK_ARITHMETIC(Or, |) PK_ARITHMETIC(Xor, ^) PK_ARITHMETIC(Left, <<) PK_ARITHMETIC(Right, >>)
PK_OPERATOR(Equal, ==) PK_OPERATOR(Unequal, !=) PK_OPERATOR(Below, <) PK_OPERATOR(Above, >) PK_OPERATOR(AtMost, <=)
PK_OPERATOR(AtLeast, >=) PK_OPERATOR(Both, &&) PK_OPERATOR(Either, ||) PK_OPERATION(Assign, =)
PK_PREFIX(std::negate<>, -) PK_PREFIX(std::logical_not<>, !) PK_PREFIX(std::bit_not<>, ~)
#undef PK_PREFIX
#undef PK_ARITHMETIC
#undef PK_OPERATOR
#undef PK_OPERATION

template <class Operation, class... Operands>
template <class T>
constexpr auto Actor<Operation, Operands...>::operator=(const T& value) const { return Actor<Assign, Actor, T>{{*this, value}}; }
template <class... Parts> constexpr auto operator++(const Actor<Parts...>& a) { return a += 1; }
template <class... Parts> constexpr auto operator--(const Actor<Parts...>& a) { return a -= 1; }

constexpr Actor<Itself, Argument<0>> _1{};
constexpr Actor<Itself, Argument<1>> _2{};
constexpr Actor<Itself, Argument<2>> _3{};
constexpr Actor<Itself, Argument<3>> _4{};

}  // namespace placeholders
}  // namespace thrust
