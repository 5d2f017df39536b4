"""What vendors call their columns, as `plain` spells it. Each list runs from the most to the least preferred.

English names come first, with those of CRSP, Compustat, Bloomberg, Tushare, Wind and India's exchanges. Those in
other languages follow Yahoo, Investing.com, Stooq and the Chinese and Korean data packages.
"""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache


@lru_cache(maxsize=16384)
def plain(name: str) -> str:
    """A name without letter case, accents, punctuation or a unit in brackets: `Adj. Close (USD)` gives `adjclose`."""
    folded = unicodedata.normalize("NFKD", name).casefold().replace("\N{LATIN SMALL LETTER DOTLESS I}", "i")
    return re.sub(r"^\d\. |(?<=\S)\s*\((?!adj).*\)|[\W_]", "", folded)


def _words(text: str) -> tuple[str, ...]:
    return tuple(map(plain, text.split()))


DATE = _words("""
    date datetime tradedate tradingdate tradingday datadate pricedate dlycaldt mthcaldt caldt tradedt traddt trddt
    dtyyyymmdd dtyymmdd timestamp opentime dates datum fecha data tarih дата 日期 交易日期 日付 날짜 일자
    day days dayid week month year period time
""")
STOCK = _words("""
    permno ticker symbol stocksid stockid stock tic ric asset assetid instrument security securityid tscode stockcode
    sinfowindcode orderbookid securitiescode stkcd tckrsymb sccode secid
    concode sconwindcode cotic 成份券代码constituentcode constituent constituents
    股票代码 证券代码 成分券代码 代码 證券代號 コード 종목코드 티커
    code isin sedol cusip gvkey tickers symbols stocks sid id name company
""")
ADJUSTED = _words("""
    adjclose adjustedclose closeadj closeadjusted adjcloseprice adjustedcloseprice adjustedclosingprice adjprice
    adjustedprice adjusted adjprc adjustmentclose sdqadjclose closehfq closeqfq totreturnindexgrossdvds totalreturnindex
    totreturnind adjprcwd 调整后收盘价 調整後終値
""")
LOG_RETURN = _words("logreturn logreturns logret")
ADJUSTED_RETURN = _words("totalreturn ret retx dlyret mthret dretwd trt1m")
PERCENT_RETURN = _words("trt1m")
RETURN = _words("""
    totalreturn return returns ret dlyret mthret dretwd dailyreturn dailyreturns weeklyreturn monthlyreturn simplereturn
    pctchange trt1m retx logreturn logreturns logret
""")
DELISTING_RETURN = _words("dlret delret delistingreturn delistingret dlretx")
WITH_DELISTING = _words("dlyret mthret")  # CRSP's newer returns, which already hold it
CLOSE = _words("""
    close closeprice closingprice closing closelast pxlast priceclose prccd prccm dlyprc mthprc prc dlyclose clsprc
    clspric trdprc1 sdqclose settle schlusskurs schluss clôture cierre fechamento chiusura slotkoers zamknięcie
    kapanis закрытие 收盘 收盘价 收盤價 終値 종가 price prices lastprice last dernier último zuletzt kurs цена nav
""")
OPEN = _words("""
    open openprice openingprice pxopen priceopen prcod openprc dlyopen opnprc opnpric sdqopen eröffnung eröffnungskurs
    erster ouverture ouv apertura abertura otwarcie acilis открытие откр 开盘 开盘价 開盤價 始値 시가
""")
HIGH = _words("""
    high highprice pxhigh pricehigh prchd askhi dlyhigh hiprc hghpric sdqhigh hoch tageshoch plushaut máximo máxima
    prchm massimo najwyższy yüksek максимум макс 最高 最高价 最高價 高値 고가
""")
LOW = _words("""
    low lowprice pxlow pricelow prcld prclm bidlo dlylow loprc lwpric sdqlow tief tagestief plusbas mínimo mínima
    najniższy düşük минимум мин 最低 最低价 最低價 安値 저가
""")
VOLUME = _words("""
    volume vol totalvolume pxvolume cshtrd dlyvol tottrdqty ttltrdqnty ttltradgvol totaltradedquantity noofshrs
    cshtrm tradingvolume
    dnshrtrd sdqvolume numberofshares turnoverbyvolume volumen stücke wolumen hacim объём 成交量 成交股數 出来高 거래량
""")
AMOUNT = _words("amount sdqamount money tottrdval 成交额 成交金额")  # the value traded
BARS = {"open": OPEN, "high": HIGH, "low": LOW, "close": CLOSE, "volume": VOLUME}
ADJUSTED_BARS = {
    field: _words(f"adj{field} adjusted{field} {field}adj adjustment{field} sdqadj{field} {field}hfq {field}qfq")
    for field in ("open", "high", "low", "volume")
}

# Adjustment factors, each with the power by which it usually multiplies a price: 0 where prices come adjusted.
FACTORS = {
    **dict.fromkeys(_words("adjfactor sdqadjfactor 复权因子 splitfactor splitratio splitcoefficient facpr"), 1),
    **dict.fromkeys(_words("adjustmentfactor cfacpr dlycumfacpr mthcumfacpr ajexdi ajexm"), -1),
    **dict.fromkeys(_words("stocksplits splits split factor"), 0),
}
LEADING_BACK = _words("factor adjfactor sdqadjfactor 复权因子")  # beside adjusted prices, to the traded ones
FORWARD_ADJUSTED = CLOSE + _words("closeqfq")  # beside such a factor, these end at the last traded price
FACTOR_PATTERN = re.compile(r"(adj|split).*(fac|coef|ratio|mult)")  # any other, which counts as `factor` does
DIVIDEND_FACTORS = {"trfd": 1, "trfm": 1}
# Columns that state the day's move: the previous close as the exchange adjusts it, or the change from that close.
MOVE = _words("""
    preclose prevclose previousclose sdqpreclose prvsclsgpric 前收盘 前收盘价 昨收 昨收价
    pctchg sdqpctchange 涨跌幅 등락률 changepercent percentchange changepct pchange change chg 涨跌额
""")

# CRSP's data guide: a minus marks the midpoint of bid and ask, and a letter or a code says why a return is missing.
SIGNED_PRICES = _words("prc dlyprc mthprc altprc openprc askhi bidlo")
CODED_RETURNS = _words("ret retx dlyret mthret dlret dlretx delret")
MISSING_LETTER = r"^\s*\.?[A-ESTP]\s*$"
MISSING_CODES = (-44, -55, -66, -77, -88, -99)
NEW_SHARES = _words("facpr")  # for each old one, so the factor is one more

DATASTREAM = {"P": "close", "RI": "total_return_index", "PO": "open", "PH": "high", "PL": "low", "VO": "volume"}
DATASTREAM |= {"MV": "market_value"}
TOTAL_RETURN_INDEX = r"(?i)tot(al)?[ _]?ret|全收益|(?<![a-z])[ng]?tri?(?![a-z])|(?-i:TRI?\b)|^[HN]00\d{3}"
INDEX = re.compile(
    r"SH(000|88\d|9[35]\d)\d{3}|CSI\d+|SZ399\d{3}|BJ899\d{3}|\^.*"
)  # the tickers of indices in a qlib folder

PRICE = ADJUSTED + CLOSE
VALUE = ADJUSTED + RETURN + CLOSE
FIELD = frozenset(VALUE + MOVE + DELISTING_RETURN).union(
    *BARS.values(),
    *ADJUSTED_BARS.values(),
    FACTORS,
    _words("bid ask averageprice turnover amount trades dividends dividend capitalgains openint vwap value 成交额")
    + _words("marketvalue marketcap"),
)
KNOWN = FIELD | {*DATE, *STOCK}


def best(names: Sequence[str], wanted: Sequence[str]) -> int | None:
    """The position in `names` of the most preferred of `wanted`."""
    plain_names = [plain(name) for name in names]
    return next((plain_names.index(name) for name in wanted if name in plain_names), None)


def spelt(names: Sequence[str], name: str) -> int | None:
    """The position in `names` of a name that a user typed, exactly or nearly so."""
    return names.index(name) if name in names else best(names, [plain(name)])


def listing(names: Sequence[str], most: int = 8) -> str:
    """A few names, quoted for a message."""
    shown = ", ".join(repr(name[:60]) for name in names[:most])
    return shown + (f" and {len(names) - most:,} more" if len(names) > most else "")
