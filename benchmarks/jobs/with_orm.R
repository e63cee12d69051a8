# A point estimate for a response with thousands of values: Rscript with_orm.R DATA.csv FORMULA
suppressMessages(library(rms))
arguments <- commandArgs(trailingOnly = TRUE)
fit <- orm(as.formula(arguments[2]), data = read.csv(arguments[1], stringsAsFactors = TRUE))
print(tail(coef(fit), 6))
print(tail(sqrt(diag(vcov(fit))), 6))
cat(sprintf('{"log_likelihood": %.6f}\n', logLik(fit)))
