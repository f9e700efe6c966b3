// From the text in a covariate's field to the model's input.
//
// The page takes only those forms that `zach_keras.quantities` reads in one way, and refuses others.

const NUMBER = /^([-+]?(?:\d+[.,]?\d*|[.,]\d+))\s*(.*)$/;
const THOUSANDS_OR_DECIMALS = /^[-+]?[1-9]\d{0,2}[.,]\d{3}$/;

/** Return a field's code: a category's place among the levels or -1, or a number or NaN. */
function covariateCode(covariate, text) {
  if (covariate.levels) return covariate.levels.indexOf(text);
  if (!text) return NaN;
  const { title, unit, span } = covariate;
  const refuse = (advice) => {
    throw new Problem(`${title}: ${advice}`);
  };
  const [, digits, typedUnit] = text.normalize("NFKC").replace("\u2212", "-").match(NUMBER) ?? [];
  if (!digits || !["", unit].includes(typedUnit)) {
    refuse(`“${text}” cannot be read. Type a plain number${unit && `, in ${unit}`}.`);
  }
  const value = Number(digits.replace(",", "."));
  if (THOUSANDS_OR_DECIMALS.test(digits)) {
    const large = digits.replace(/[.,]/, "");
    refuse(`“${text}” can be read in two ways. Type ${value.toFixed(4)} or ${large}.`);
  }
  if (covariate.missing_codes.includes(value) && !typedUnit) {
    refuse(`${text} looks like a code for a missing value. If so, leave the field empty.`);
  }
  if (unit === "%" && !typedUnit && span?.[1] >= 10 && value > 0 && value < 1) {
    refuse(`“${text}” could be a fraction. Type the percentage with its sign, as in 25%.`);
  }
  return covariate.missing_codes.includes(value) ? NaN : value;
}

/** Say what the reader should know of a field that was accepted, if anything. */
function covariateCaution({ title, levels, span }, text, code) {
  if (levels) {
    return text && code < 0 && `${title}: the model knows no such category, so it is not counted.`;
  }
  const isOutside = span && (code < span[0] || code > span[1]);
  return isOutside && `${title}: ${text} is outside the training data's range. Check the unit.`;
}
